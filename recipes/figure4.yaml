# bnflow run figure4 --jobs 2 | bnflow report --plots figure4
#
# It reuses the runs of table4.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Figure 4: which latents collapse"
type: {"*": real}
raw: true
split-seed: 0
task: density
structure: "true"
schedule: plateau
batch-size: 100
ramp: 0
weight-decay: 0
lr: [0.01, 0.001]
patience: [10, 20, 30]
choose: [lr, patience]
seed: 0:4
width: 100
iw-samples: 1
nll-samples: 50
warmup: none
warmup-epochs: 100
per-model:
  vae: {dreg: false}
  siren-vae: {blocks: 5, activation: lipmish, lipschitz: 0.99, dreg: false}
parts:
  circuit2-all-vae: {graph: arithmetic-circuit-2, model: vae, lr: 0.001, patience: 30}
  circuit2-all-full: {graph: arithmetic-circuit-2, model: siren-vae, structure: full, lr: 0.01, patience: 30}
  circuit2-all-true: {graph: arithmetic-circuit-2, model: siren-vae, lr: 0.01, patience: 30}
  arth-all-vae: {graph: arth, model: vae, width: 200, lr: 0.01, patience: 30}
  arth-all-full: {graph: arth, model: siren-vae, structure: full, width: 200, lr: 0.001, patience: 30}
  arth-all-true: {graph: arth, model: siren-vae, width: 200, lr: 0.001, patience: 30}
