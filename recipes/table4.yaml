# bnflow run table4 --jobs 2 | bnflow report --html table4.html
#
# The sizes are those of the paper's Table 7.
# A part's own lr and patience won the paper's search on seed 0 (results/search.csv). A part without them has not been
# searched yet, and chooses from the whole grid.
about: "Table 4: five VAEs on the plain ELBO, with few rows and with all"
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
  vae-iaf-maf: {blocks: 3}
  siren-vae: {blocks: 5, activation: lipmish, lipschitz: 0.99, dreg: false}
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit2-few-vae: {graph: arithmetic-circuit-2, model: vae, train-size: 2G, lr: 0.01, patience: 30}
  circuit2-few-iaf: {graph: arithmetic-circuit-2, model: vae-iaf-maf, train-size: 2G, lr: 0.001, patience: 30}
  circuit2-few-full: {graph: arithmetic-circuit-2, model: siren-vae, structure: full, train-size: 2G, lr: 0.001, patience: 30}
  circuit2-few-random: {graph: arithmetic-circuit-2, model: siren-vae, structure: random, train-size: 2G, lr: 0.001, patience: 30}
  circuit2-few-true: {graph: arithmetic-circuit-2, model: siren-vae, train-size: 2G, lr: 0.01, patience: 30}
  circuit2-all-vae: {graph: arithmetic-circuit-2, model: vae, lr: 0.001, patience: 30}
  circuit2-all-iaf: {graph: arithmetic-circuit-2, model: vae-iaf-maf, lr: 0.001, patience: 30}
  circuit2-all-full: {graph: arithmetic-circuit-2, model: siren-vae, structure: full, lr: 0.01, patience: 30}
  circuit2-all-random: {graph: arithmetic-circuit-2, model: siren-vae, structure: random, lr: 0.001, patience: 30}
  circuit2-all-true: {graph: arithmetic-circuit-2, model: siren-vae, lr: 0.01, patience: 30}
  ecoli-few-vae: {graph: ecoli, model: vae, train-size: 2G, lr: 0.001, patience: 30}
  ecoli-few-iaf: {graph: ecoli, model: vae-iaf-maf, train-size: 2G, lr: 0.001, patience: 20}
  ecoli-few-full: {graph: ecoli, model: siren-vae, structure: full, train-size: 2G, lr: 0.001, patience: 20}
  ecoli-few-random: {graph: ecoli, model: siren-vae, structure: random, train-size: 2G, lr: 0.01, patience: 30}
  ecoli-few-true: {graph: ecoli, model: siren-vae, train-size: 2G, lr: 0.01, patience: 30}
  ecoli-all-vae: {graph: ecoli, model: vae, lr: 0.001, patience: 30}
  ecoli-all-iaf: {graph: ecoli, model: vae-iaf-maf, lr: 0.001, patience: 10}
  ecoli-all-full: {graph: ecoli, model: siren-vae, structure: full, lr: 0.001, patience: 20}
  ecoli-all-random: {graph: ecoli, model: siren-vae, structure: random, lr: 0.001, patience: 30}
  ecoli-all-true: {graph: ecoli, model: siren-vae, lr: 0.001, patience: 30}
  arth-few-vae: {graph: arth, model: vae, train-size: 2G, width: 200, lr: 0.01, patience: 30}
  arth-few-iaf: {graph: arth, model: vae-iaf-maf, train-size: 2G, width: 200, lr: 0.001, patience: 20}
  arth-few-full: {graph: arth, model: siren-vae, structure: full, train-size: 2G, width: 200, lr: 0.01, patience: 30}
  arth-few-random: {graph: arth, model: siren-vae, structure: random, train-size: 2G, width: 200, lr: 0.01, patience: 30}
  arth-few-true: {graph: arth, model: siren-vae, train-size: 2G, width: 200, lr: 0.01, patience: 30}
  arth-all-vae: {graph: arth, model: vae, width: 200, lr: 0.01, patience: 30}
  arth-all-iaf: {graph: arth, model: vae-iaf-maf, width: 200, lr: 0.001, patience: 30}
  arth-all-full: {graph: arth, model: siren-vae, structure: full, width: 200, lr: 0.001, patience: 30}
  arth-all-random: {graph: arth, model: siren-vae, structure: random, width: 200, lr: 0.01, patience: 30}
  arth-all-true: {graph: arth, model: siren-vae, width: 200, lr: 0.001, patience: 30}
  mehra-few-vae: {graph: mehra, data: mehra.csv, raw: false, model: vae, train-size: 2G}
  mehra-few-iaf: {graph: mehra, data: mehra.csv, raw: false, model: vae-iaf-maf, train-size: 2G}
  mehra-few-full: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae, structure: full, train-size: 2G}
  mehra-few-random: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae, structure: random, train-size: 2G}
  mehra-few-true: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae, train-size: 2G}
  mehra-all-vae: {graph: mehra, data: mehra.csv, raw: false, model: vae}
  mehra-all-iaf: {graph: mehra, data: mehra.csv, raw: false, model: vae-iaf-maf}
  mehra-all-full: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae, structure: full}
  mehra-all-random: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae, structure: random}
  mehra-all-true: {graph: mehra, data: mehra.csv, raw: false, model: siren-vae}
