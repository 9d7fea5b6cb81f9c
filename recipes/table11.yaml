# bnflow run table11 --jobs 2 | bnflow report --html table11.html
#
# A `select` part warms up the latents that are inactive on most seeds of table4's true graph with all rows.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 11: each combination of warm-up, importance weighting and DReG"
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
model: siren-vae
blocks: 5
activation: lipmish
lipschitz: 0.99
dreg: false
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit2-all-true: {graph: arithmetic-circuit-2, lr: 0.01, patience: 30}
  circuit2-all-true-iw: {graph: arithmetic-circuit-2, iw-samples: 32}
  circuit2-all-true-iw-dreg: {graph: arithmetic-circuit-2, iw-samples: 32, dreg: true}
  circuit2-all-true-warm: {graph: arithmetic-circuit-2, warmup: all}
  circuit2-all-true-iw-warm: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: all}
  circuit2-all-true-iw-dreg-warm: {graph: arithmetic-circuit-2, iw-samples: 32, dreg: true, warmup: all}
  circuit2-all-true-select: {graph: arithmetic-circuit-2, warmup: "z0,z3"}
  circuit2-all-true-iw-select: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: "z0,z3"}
  circuit2-all-true-iw-dreg-select: {graph: arithmetic-circuit-2, iw-samples: 32, dreg: true, warmup: "z0,z3"}
  ecoli-all-true: {graph: ecoli, lr: 0.001, patience: 30}
  ecoli-all-true-iw: {graph: ecoli, iw-samples: 8, lr: 0.01, patience: 30}
  ecoli-all-true-iw-dreg: {graph: ecoli, iw-samples: 8, dreg: true}
  ecoli-all-true-warm: {graph: ecoli, warmup: all}
  ecoli-all-true-iw-warm: {graph: ecoli, iw-samples: 8, warmup: all}
  ecoli-all-true-iw-dreg-warm: {graph: ecoli, iw-samples: 8, dreg: true, warmup: all}
  arth-all-true: {graph: arth, width: 200, lr: 0.001, patience: 30}
  arth-all-true-iw: {graph: arth, width: 200, iw-samples: 8}
  arth-all-true-iw-dreg: {graph: arth, width: 200, iw-samples: 8, dreg: true}
  arth-all-true-warm: {graph: arth, width: 200, warmup: all}
  arth-all-true-iw-warm: {graph: arth, width: 200, iw-samples: 8, warmup: all}
  arth-all-true-iw-dreg-warm: {graph: arth, width: 200, iw-samples: 8, dreg: true, warmup: all}
  arth-all-true-select: {graph: arth, width: 200, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793"}
  arth-all-true-iw-select: {graph: arth, width: 200, iw-samples: 8, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793"}
  arth-all-true-iw-dreg-select: {graph: arth, width: 200, iw-samples: 8, dreg: true, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793"}
  mehra-all-true: {graph: mehra, data: mehra.csv, raw: false}
  mehra-all-true-iw: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32}
  mehra-all-true-iw-dreg: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32, dreg: true}
  mehra-all-true-warm: {graph: mehra, data: mehra.csv, raw: false, warmup: all}
  mehra-all-true-iw-warm: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32, warmup: all}
  mehra-all-true-iw-dreg-warm: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32, dreg: true, warmup: all}
