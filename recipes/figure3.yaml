# bnflow run figure3 --jobs 2 | bnflow report --plots figure3
#
# It reuses the runs of table1.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Figure 3: reconstruction error by iteration and step size on tree"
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
seed: 0
per-model:
  gnf-m: {activation: relu, hidden-layers: 1, decay: 0, tails: learned, averaged: false, embedding: 10, integrand-width: 24, integrand-layers: 2, quadrature: 20}
  grf: {activation: lipmish, lipschitz: 0.99, hidden-layers: 1}
then:
  invert: {method: newton, alpha: 0.1:1.9, rows: 100}
parts:
  tree-gnf-m-large: {graph: tree, model: gnf-m, budget: large, blocks: 4, width: 150}
  tree-grf-large: {graph: tree, model: grf, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
