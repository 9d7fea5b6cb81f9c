# bnflow run table3 | bnflow report --html table3.html
#
# It reuses the runs of table1. Other jobs on the machine would disturb the times.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 3: accuracy and time of inversion on tree"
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
parts:
  tree-gnf-m-small: {graph: tree, model: gnf-m, budget: small, blocks: 2, width: 75}
  tree-sccnf-small: {graph: tree, model: sccnf, budget: small, hidden-layers: 2, width: 125}
  tree-grf-small: {graph: tree, model: grf, budget: small, blocks: 8, width: 125, lr: 0.001, patience: 30}
  tree-gnf-m-large: {graph: tree, model: gnf-m, budget: large, blocks: 4, width: 150}
  tree-sccnf-large: {graph: tree, model: sccnf, budget: large, hidden-layers: 4, width: 140}
  tree-grf-large: {graph: tree, model: grf, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
