# bnflow run figure14 --jobs 2 | bnflow report --plots figure14
#
# The size, lr and patience are those of table1's small grf.
about: "Figure 14: Newton's iteration against Banach's, by the Lipschitz bound"
type: {"*": real}
raw: true
split-seed: 0
task: density
structure: "true"
schedule: training-plateau
batch-size: 100
ramp: 0
weight-decay: 0
seed: 0
model: grf
activation: lipmish
hidden-layers: 1
then:
  invert: {method: [newton, banach], alpha: 1, rows: 100}
parts:
  circuit-bounds: {graph: arithmetic-circuit, blocks: 8, width: 125, lipschitz: [0.5, 0.7, 0.9, 0.99], lr: 0.01, patience: 30}
