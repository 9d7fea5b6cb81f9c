# bnflow run table1 --jobs 2 | bnflow report --html table1.html
#
# The sizes are those of the paper's Table 6. It does not give gnf-m's integrand: this one comes nearest to its counts.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Mouton & Kroon's Table 1: four graphical flows, for density and for inference"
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
  gnf-a: {activation: relu, hidden-layers: 1, decay: 0, tails: learned, averaged: false}
  gnf-m: {activation: relu, hidden-layers: 1, decay: 0, tails: learned, averaged: false, embedding: 10, integrand-width: 24, integrand-layers: 2, quadrature: 20}
  sccnf: {tolerance: 0.001}
  grf: {activation: lipmish, lipschitz: 0.99, hidden-layers: 1}
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit-gnf-a-small: {graph: arithmetic-circuit, model: gnf-a, budget: small, blocks: 4, width: 200, lr: 0.001, patience: 20}
  circuit-gnf-m-small: {graph: arithmetic-circuit, model: gnf-m, budget: small, blocks: 2, width: 50}
  circuit-sccnf-small: {graph: arithmetic-circuit, model: sccnf, budget: small, hidden-layers: 2, width: 140}
  circuit-grf-small: {graph: arithmetic-circuit, model: grf, budget: small, blocks: 8, width: 125, lr: 0.01, patience: 30}
  circuit-gnf-a-large: {graph: arithmetic-circuit, model: gnf-a, budget: large, blocks: 9, width: 300, lr: 0.001, patience: 30}
  circuit-gnf-m-large: {graph: arithmetic-circuit, model: gnf-m, budget: large, blocks: 4, width: 125}
  circuit-sccnf-large: {graph: arithmetic-circuit, model: sccnf, budget: large, hidden-layers: 4, width: 150}
  circuit-grf-large: {graph: arithmetic-circuit, model: grf, budget: large, blocks: 17, width: 200, lr: 0.01, patience: 30}
  tree-gnf-a-small: {graph: tree, model: gnf-a, budget: small, blocks: 4, width: 250, lr: 0.01, patience: 30}
  tree-gnf-m-small: {graph: tree, model: gnf-m, budget: small, blocks: 2, width: 75}
  tree-sccnf-small: {graph: tree, model: sccnf, budget: small, hidden-layers: 2, width: 125}
  tree-grf-small: {graph: tree, model: grf, budget: small, blocks: 8, width: 125, lr: 0.001, patience: 30}
  tree-gnf-a-large: {graph: tree, model: gnf-a, budget: large, blocks: 10, width: 300, lr: 0.01, patience: 10}
  tree-gnf-m-large: {graph: tree, model: gnf-m, budget: large, blocks: 4, width: 150}
  tree-sccnf-large: {graph: tree, model: sccnf, budget: large, hidden-layers: 4, width: 140}
  tree-grf-large: {graph: tree, model: grf, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
  protein-gnf-a-small: {graph: protein, raw: false, model: gnf-a, budget: small, blocks: 4, width: 175, lr: 0.01, patience: 20}
  protein-gnf-m-small: {graph: protein, raw: false, model: gnf-m, budget: small, blocks: 1, width: 150}
  protein-sccnf-small: {graph: protein, raw: false, model: sccnf, budget: small, hidden-layers: 2, width: 150}
  protein-grf-small: {graph: protein, raw: false, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  protein-gnf-a-large: {graph: protein, raw: false, model: gnf-a, budget: large, blocks: 9, width: 225, lr: 0.001, patience: 10}
  protein-gnf-m-large: {graph: protein, raw: false, model: gnf-m, budget: large, blocks: 3, width: 150}
  protein-sccnf-large: {graph: protein, raw: false, model: sccnf, budget: large, hidden-layers: 4, width: 170}
  protein-grf-large: {graph: protein, raw: false, model: grf, budget: large, blocks: 28, width: 100, lr: 0.01, patience: 30}
  ecoli-gnf-a-small: {graph: ecoli, model: gnf-a, budget: small, blocks: 4, width: 140, lr: 0.001, patience: 10}
  ecoli-gnf-m-small: {graph: ecoli, model: gnf-m, budget: small, blocks: 1, width: 100}
  ecoli-sccnf-small: {graph: ecoli, model: sccnf, budget: small, hidden-layers: 2, width: 250}
  ecoli-grf-small: {graph: ecoli, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  ecoli-gnf-a-large: {graph: ecoli, model: gnf-a, budget: large, blocks: 9, width: 190, lr: 0.01, patience: 30}
  ecoli-gnf-m-large: {graph: ecoli, model: gnf-m, budget: large, blocks: 3, width: 100}
  ecoli-sccnf-large: {graph: ecoli, model: sccnf, budget: large, hidden-layers: 4, width: 300}
  ecoli-grf-large: {graph: ecoli, model: grf, budget: large, blocks: 16, width: 200, lr: 0.001, patience: 30}
  mehra-gnf-a-small: {graph: mehra, data: mehra.csv, raw: false, model: gnf-a, budget: small, blocks: 4, width: 150}
  mehra-gnf-m-small: {graph: mehra, data: mehra.csv, raw: false, model: gnf-m, budget: small, blocks: 1, width: 125}
  mehra-sccnf-small: {graph: mehra, data: mehra.csv, raw: false, model: sccnf, budget: small, hidden-layers: 2, width: 150}
  mehra-grf-small: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: small, blocks: 9, width: 125}
  mehra-gnf-a-large: {graph: mehra, data: mehra.csv, raw: false, model: gnf-a, budget: large, blocks: 9, width: 200}
  mehra-gnf-m-large: {graph: mehra, data: mehra.csv, raw: false, model: gnf-m, budget: large, blocks: 3, width: 125}
  mehra-sccnf-large: {graph: mehra, data: mehra.csv, raw: false, model: sccnf, budget: large, hidden-layers: 4, width: 175}
  mehra-grf-large: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: large, blocks: 17, width: 200}
  circuit-gnf-a-small-inference: {graph: arithmetic-circuit, model: gnf-a, budget: small, blocks: 4, width: 200, task: inference, tempering: 0, lr: 0.001, patience: 30}
  circuit-gnf-m-small-inference: {graph: arithmetic-circuit, model: gnf-m, budget: small, blocks: 2, width: 50, task: inference, tempering: 0}
  circuit-sccnf-small-inference: {graph: arithmetic-circuit, model: sccnf, budget: small, hidden-layers: 2, width: 140, task: inference, tempering: 0}
  circuit-grf-small-inference: {graph: arithmetic-circuit, model: grf, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, lr: 0.01, patience: 30}
  circuit-gnf-a-large-inference: {graph: arithmetic-circuit, model: gnf-a, budget: large, blocks: 9, width: 300, task: inference, tempering: 0, lr: 0.001, patience: 30}
  circuit-gnf-m-large-inference: {graph: arithmetic-circuit, model: gnf-m, budget: large, blocks: 4, width: 125, task: inference, tempering: 0}
  circuit-sccnf-large-inference: {graph: arithmetic-circuit, model: sccnf, budget: large, hidden-layers: 4, width: 150, task: inference, tempering: 0}
  circuit-grf-large-inference: {graph: arithmetic-circuit, model: grf, budget: large, blocks: 17, width: 200, task: inference, tempering: 0, lr: 0.01, patience: 30}
  tree-gnf-a-small-inference: {graph: tree, model: gnf-a, budget: small, blocks: 4, width: 250, task: inference, tempering: 0, lr: 0.01, patience: 20}
  tree-gnf-m-small-inference: {graph: tree, model: gnf-m, budget: small, blocks: 2, width: 75, task: inference, tempering: 0}
  tree-sccnf-small-inference: {graph: tree, model: sccnf, budget: small, hidden-layers: 2, width: 125, task: inference, tempering: 0}
  tree-grf-small-inference: {graph: tree, model: grf, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, lr: 0.001, patience: 30}
  tree-gnf-a-large-inference: {graph: tree, model: gnf-a, budget: large, blocks: 10, width: 300, task: inference, tempering: 0, lr: 0.001, patience: 30}
  tree-gnf-m-large-inference: {graph: tree, model: gnf-m, budget: large, blocks: 4, width: 150, task: inference, tempering: 0}
  tree-sccnf-large-inference: {graph: tree, model: sccnf, budget: large, hidden-layers: 4, width: 140, task: inference, tempering: 0}
  tree-grf-large-inference: {graph: tree, model: grf, budget: large, blocks: 15, width: 215, task: inference, tempering: 0, lr: 0.01, patience: 20}
  ecoli-gnf-a-small-inference: {graph: ecoli, model: gnf-a, budget: small, blocks: 4, width: 140, task: inference, tempering: 0, lr: 0.01, patience: 20}
  ecoli-gnf-m-small-inference: {graph: ecoli, model: gnf-m, budget: small, blocks: 1, width: 100, task: inference, tempering: 0}
  ecoli-sccnf-small-inference: {graph: ecoli, model: sccnf, budget: small, hidden-layers: 2, width: 250, task: inference, tempering: 0}
  ecoli-grf-small-inference: {graph: ecoli, model: grf, budget: small, blocks: 9, width: 100, task: inference, tempering: 0, lr: 0.01, patience: 30}
  ecoli-gnf-a-large-inference: {graph: ecoli, model: gnf-a, budget: large, blocks: 9, width: 190, task: inference, tempering: 0, lr: 0.01, patience: 30}
  ecoli-gnf-m-large-inference: {graph: ecoli, model: gnf-m, budget: large, blocks: 3, width: 100, task: inference, tempering: 0}
  ecoli-sccnf-large-inference: {graph: ecoli, model: sccnf, budget: large, hidden-layers: 4, width: 300, task: inference, tempering: 0}
  ecoli-grf-large-inference: {graph: ecoli, model: grf, budget: large, blocks: 16, width: 200, task: inference, tempering: 0, lr: 0.001, patience: 20}
