# bnflow run table11 --jobs 2 | bnflow report --html table11.html
about: "Table 11: each combination of warm-up, importance weighting and DReG"
model: siren-vae
warmup: [none, all, select]
seed: 0:4
parts:
  elbo: {graph: [arithmetic-circuit-2, arth]}
  ecoli-elbo: {graph: ecoli, warmup: [none, all]}
  circuit-weighted: {graph: arithmetic-circuit-2, iw-samples: 32, dreg: [false, true]}
  ecoli-weighted: {graph: ecoli, iw-samples: 8, dreg: [false, true], warmup: [none, all]}
  arth-weighted: {graph: arth, iw-samples: 8, dreg: [false, true]}
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
    warmup: [none, all]
  mehra-weighted:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
    warmup: [none, all]
    iw-samples: 32
    dreg: [false, true]
