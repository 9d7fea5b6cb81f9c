# bnflow run figure6 --jobs 2 | bnflow report --plots figure6
#
# It reuses a run of table5.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Figure 6: mutual information between latent and observed nodes, true and sampled"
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
seed: 0
width: 100
iw-samples: 1
nll-samples: 50
warmup: none
warmup-epochs: 100
model: siren-vae
blocks: 5
activation: lipmish
lipschitz: 0.99
dreg: false
then:
  latents: {mi: true}
parts:
  ecoli-all-true-iw: {graph: ecoli, iw-samples: 8, lr: 0.01, patience: 30}
