# bnflow run figure21 --jobs 2 | bnflow report --plots figure21
#
# The widths are those of table1's small grf. There is no search: lr and patience are its choice on arithmetic-circuit.
about: "Figure 21: NLL by depth, for four activations"
type: {"*": real}
raw: true
split-seed: 0
task: density
structure: "true"
schedule: training-plateau
batch-size: 100
ramp: 0
weight-decay: 0
seed: 0:4
model: grf
activation: [tanh, elu, lipswish, lipmish]
blocks: [2, 4, 8, 16]
lipschitz: 0.99
hidden-layers: 1
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit-depths: {graph: arithmetic-circuit, width: 125, lr: 0.01, patience: 30}
  tree-depths: {graph: tree, width: 125, lr: 0.01, patience: 30}
  protein-depths: {graph: protein, raw: false, width: 100, lr: 0.01, patience: 30}
  ecoli-depths: {graph: ecoli, width: 100, lr: 0.01, patience: 30}
  mehra-depths: {graph: mehra, data: mehra.csv, raw: false, width: 125, lr: 0.01, patience: 30}
