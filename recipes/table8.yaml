# bnflow run table8 | bnflow report --html table8.html
#
# It reuses the runs of table1. Other jobs on the machine would disturb the times.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 8 and Figures 15 to 18: inversion on the other graphs"
type: {"*": real}
raw: true
split-seed: 0
task: density
structure: "true"
schedule: training-plateau
batch-size: 100
ramp: 0
weight-decay: 0
lr: [0.01, 0.001]
patience: [10, 20, 30]
choose: [lr, patience]
seed: 0:4
per-model:
  gnf-m: {activation: relu, hidden-layers: 1, decay: 0, tails: learned, averaged: false, embedding: 10, integrand-width: 24, integrand-layers: 2, quadrature: 20}
  sccnf: {tolerance: 0.001}
  grf: {activation: lipmish, lipschitz: 0.99, hidden-layers: 1}
then:
  invert: {alpha: 0.1:1.9, rows: 100}
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit-gnf-m-small: {graph: arithmetic-circuit, model: gnf-m, budget: small, blocks: 2, width: 50}
  circuit-sccnf-small: {graph: arithmetic-circuit, model: sccnf, budget: small, hidden-layers: 2, width: 140}
  circuit-grf-small: {graph: arithmetic-circuit, model: grf, budget: small, blocks: 8, width: 125, lr: 0.01, patience: 30}
  circuit-gnf-m-large: {graph: arithmetic-circuit, model: gnf-m, budget: large, blocks: 4, width: 125}
  circuit-sccnf-large: {graph: arithmetic-circuit, model: sccnf, budget: large, hidden-layers: 4, width: 150}
  circuit-grf-large: {graph: arithmetic-circuit, model: grf, budget: large, blocks: 17, width: 200, lr: 0.01, patience: 30}
  protein-gnf-m-small: {graph: protein, raw: false, model: gnf-m, budget: small, blocks: 1, width: 150}
  protein-sccnf-small: {graph: protein, raw: false, model: sccnf, budget: small, hidden-layers: 2, width: 150}
  protein-grf-small: {graph: protein, raw: false, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  protein-gnf-m-large: {graph: protein, raw: false, model: gnf-m, budget: large, blocks: 3, width: 150}
  protein-sccnf-large: {graph: protein, raw: false, model: sccnf, budget: large, hidden-layers: 4, width: 170}
  protein-grf-large: {graph: protein, raw: false, model: grf, budget: large, blocks: 28, width: 100, lr: 0.01, patience: 30}
  ecoli-gnf-m-small: {graph: ecoli, model: gnf-m, budget: small, blocks: 1, width: 100}
  ecoli-sccnf-small: {graph: ecoli, model: sccnf, budget: small, hidden-layers: 2, width: 250}
  ecoli-grf-small: {graph: ecoli, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  ecoli-gnf-m-large: {graph: ecoli, model: gnf-m, budget: large, blocks: 3, width: 100}
  ecoli-sccnf-large: {graph: ecoli, model: sccnf, budget: large, hidden-layers: 4, width: 300}
  ecoli-grf-large: {graph: ecoli, model: grf, budget: large, blocks: 16, width: 200, lr: 0.001, patience: 30}
  mehra-gnf-m-small: {graph: mehra, data: mehra.csv, raw: false, model: gnf-m, budget: small, blocks: 1, width: 125}
  mehra-sccnf-small: {graph: mehra, data: mehra.csv, raw: false, model: sccnf, budget: small, hidden-layers: 2, width: 150}
  mehra-grf-small: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: small, blocks: 9, width: 125}
  mehra-gnf-m-large: {graph: mehra, data: mehra.csv, raw: false, model: gnf-m, budget: large, blocks: 3, width: 125}
  mehra-sccnf-large: {graph: mehra, data: mehra.csv, raw: false, model: sccnf, budget: large, hidden-layers: 4, width: 175}
  mehra-grf-large: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: large, blocks: 17, width: 200}
