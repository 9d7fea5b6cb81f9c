# bnflow run figure5 --jobs 2 | bnflow report --plots figure5
#
# It reuses the runs of table5 that did best in the paper.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Figure 5: mutual information between the true and the inferred latents"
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
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit2-all-true-iw-select: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: "z0,z3"}
  ecoli-all-true-iw: {graph: ecoli, iw-samples: 8, lr: 0.01, patience: 30}
  arth-all-true-iw-select: {graph: arth, width: 200, iw-samples: 8, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793"}
  mehra-all-true-iw: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32}
