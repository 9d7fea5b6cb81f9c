# bnflow run table5 --jobs 2 | bnflow report --html table5.html
#
# A `select` part warms up the latents that are inactive on most seeds of table4's true graph with all rows.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 5: importance weighting and warm-up against posterior collapse"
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
  circuit2-few-full-iw: {graph: arithmetic-circuit-2, structure: full, train-size: 2G, iw-samples: 32, lr: 0.01, patience: 30}
  circuit2-few-true-iw-warm: {graph: arithmetic-circuit-2, train-size: 2G, iw-samples: 32, warmup: all, lr: 0.01, patience: 10}
  circuit2-few-true-iw-select: {graph: arithmetic-circuit-2, train-size: 2G, iw-samples: 32, warmup: "z0,z3", lr: 0.01, patience: 30}
  circuit2-all-full-iw: {graph: arithmetic-circuit-2, structure: full, iw-samples: 32}
  circuit2-all-true-iw-warm: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: all}
  circuit2-all-true-iw-select: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: "z0,z3"}
  ecoli-few-full-iw: {graph: ecoli, structure: full, train-size: 2G, iw-samples: 8, lr: 0.001, patience: 20}
  ecoli-few-true-iw: {graph: ecoli, train-size: 2G, iw-samples: 8, lr: 0.01, patience: 30}
  ecoli-all-full-iw: {graph: ecoli, structure: full, iw-samples: 8}
  ecoli-all-true-iw: {graph: ecoli, iw-samples: 8, lr: 0.01, patience: 30}
  arth-few-full-iw-warm: {graph: arth, structure: full, train-size: 2G, width: 200, iw-samples: 8, warmup: all, lr: 0.01, patience: 30}
  arth-few-true-iw-warm: {graph: arth, train-size: 2G, width: 200, iw-samples: 8, warmup: all, lr: 0.01, patience: 30}
  arth-few-true-iw-select: {graph: arth, train-size: 2G, width: 200, iw-samples: 8, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793", lr: 0.01, patience: 30}
  arth-all-full-iw-warm: {graph: arth, structure: full, width: 200, iw-samples: 8, warmup: all}
  arth-all-true-iw-warm: {graph: arth, width: 200, iw-samples: 8, warmup: all}
  arth-all-true-iw-select: {graph: arth, width: 200, iw-samples: 8, warmup: "20,63,81,86,108,272,422,443,539,558,560,570,585,600,603,629,699,793"}
  mehra-few-full-iw: {graph: mehra, data: mehra.csv, raw: false, structure: full, train-size: 2G, iw-samples: 32}
  mehra-few-true-iw: {graph: mehra, data: mehra.csv, raw: false, train-size: 2G, iw-samples: 32}
  mehra-all-full-iw: {graph: mehra, data: mehra.csv, raw: false, structure: full, iw-samples: 32}
  mehra-all-true-iw: {graph: mehra, data: mehra.csv, raw: false, iw-samples: 32}
