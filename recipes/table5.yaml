# bnflow run table5 --jobs 2 | bnflow report --html table5.html
about: "Table 5: importance weighting and warm-up against posterior collapse"
model: siren-vae
train-size: [2G, default]
seed: 0:4
parts:
  circuit-full: {graph: arithmetic-circuit-2, iw-samples: 32, structure: full, warmup: none}
  circuit-true: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: [all, select]}
  ecoli: {graph: ecoli, iw-samples: 8, structure: [full, "true"], warmup: none}
  arth-full: {graph: arth, iw-samples: 8, structure: full, warmup: all}
  arth-true: {graph: arth, iw-samples: 8, warmup: [all, select]}
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
    iw-samples: 32
    structure: [full, "true"]
    warmup: none
