# bnflow run table2 --jobs 2 | bnflow report --pivot graph
#
# As in the paper, rf has grf's blocks, narrowed to fit the budget.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 2: GRF against the residual flow that has no graph"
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
  grf: {activation: lipmish, lipschitz: 0.99, hidden-layers: 1}
  rf: {activation: lipmish, lipschitz: 0.99, hidden-layers: 1, determinant: roulette}
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit-grf-small: {graph: arithmetic-circuit, model: grf, budget: small, blocks: 8, width: 125, lr: 0.01, patience: 30}
  circuit-rf-small: {graph: arithmetic-circuit, model: rf, budget: small, blocks: 8, width: 36}
  circuit-grf-large: {graph: arithmetic-circuit, model: grf, budget: large, blocks: 17, width: 200, lr: 0.01, patience: 30}
  circuit-rf-large: {graph: arithmetic-circuit, model: rf, budget: large, blocks: 17, width: 51}
  tree-grf-small: {graph: tree, model: grf, budget: small, blocks: 8, width: 125, lr: 0.001, patience: 30}
  tree-rf-small: {graph: tree, model: rf, budget: small, blocks: 8, width: 41}
  tree-grf-large: {graph: tree, model: grf, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
  tree-rf-large: {graph: tree, model: rf, budget: large, blocks: 15, width: 66}
  protein-grf-small: {graph: protein, raw: false, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  protein-rf-small: {graph: protein, raw: false, model: rf, budget: small, blocks: 9, width: 23}
  protein-grf-large: {graph: protein, raw: false, model: grf, budget: large, blocks: 28, width: 100, lr: 0.01, patience: 30}
  protein-rf-large: {graph: protein, raw: false, model: rf, budget: large, blocks: 28, width: 22}
  ecoli-grf-small: {graph: ecoli, model: grf, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  ecoli-rf-small: {graph: ecoli, model: rf, budget: small, blocks: 9, width: 5}
  ecoli-grf-large: {graph: ecoli, model: grf, budget: large, blocks: 16, width: 200, lr: 0.001, patience: 30}
  ecoli-rf-large: {graph: ecoli, model: rf, budget: large, blocks: 16, width: 10}
  mehra-grf-small: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: small, blocks: 9, width: 125}
  mehra-rf-small: {graph: mehra, data: mehra.csv, raw: false, model: rf, budget: small, blocks: 9, width: 25}
  mehra-grf-large: {graph: mehra, data: mehra.csv, raw: false, model: grf, budget: large, blocks: 17, width: 200}
  mehra-rf-large: {graph: mehra, data: mehra.csv, raw: false, model: rf, budget: large, blocks: 17, width: 41}
