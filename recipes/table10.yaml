# bnflow run table10 --jobs 2 | bnflow report --pivot structure
#
# The runs on the true graph are those of table1.
# Their lr and patience won the paper's search on seed 0 (results/search.csv), and the other graphs take the same.
about: "Table 10: the true graph against others with the same transitive closure"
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
model: grf
activation: lipmish
lipschitz: 0.99
hidden-layers: 1
parts:
  protein-grf-small: {graph: protein, raw: false, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  protein-grf-small-rewired: {graph: protein, raw: false, budget: small, blocks: 9, width: 100, structure: rewired, lr: 0.01, patience: 30}
  protein-grf-small-reduced: {graph: protein, raw: false, budget: small, blocks: 9, width: 100, structure: reduced, lr: 0.01, patience: 30}
  protein-grf-large: {graph: protein, raw: false, budget: large, blocks: 28, width: 100, lr: 0.01, patience: 30}
  protein-grf-large-rewired: {graph: protein, raw: false, budget: large, blocks: 28, width: 100, structure: rewired, lr: 0.01, patience: 30}
  protein-grf-large-reduced: {graph: protein, raw: false, budget: large, blocks: 28, width: 100, structure: reduced, lr: 0.01, patience: 30}
  ecoli-grf-small: {graph: ecoli, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  ecoli-grf-small-rewired: {graph: ecoli, budget: small, blocks: 9, width: 100, structure: rewired, lr: 0.01, patience: 30}
  ecoli-grf-small-reduced: {graph: ecoli, budget: small, blocks: 9, width: 100, structure: reduced, lr: 0.01, patience: 30}
  ecoli-grf-large: {graph: ecoli, budget: large, blocks: 16, width: 200, lr: 0.001, patience: 30}
  ecoli-grf-large-rewired: {graph: ecoli, budget: large, blocks: 16, width: 200, structure: rewired, lr: 0.001, patience: 30}
  ecoli-grf-large-reduced: {graph: ecoli, budget: large, blocks: 16, width: 200, structure: reduced, lr: 0.001, patience: 30}
  tree-grf-small: {graph: tree, budget: small, blocks: 8, width: 125, lr: 0.001, patience: 30}
  tree-grf-small-rewired: {graph: tree, budget: small, blocks: 8, width: 125, structure: rewired, lr: 0.001, patience: 30}
  tree-grf-small-reduced: {graph: tree, budget: small, blocks: 8, width: 125, structure: reduced, lr: 0.001, patience: 30}
  tree-grf-large: {graph: tree, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
  tree-grf-large-rewired: {graph: tree, budget: large, blocks: 15, width: 215, structure: rewired, lr: 0.001, patience: 10}
  tree-grf-large-reduced: {graph: tree, budget: large, blocks: 15, width: 215, structure: reduced, lr: 0.001, patience: 10}
