# bnflow run figure5 --jobs 2 | bnflow report --plots figure5
about: "Figure 5: mutual information between the true and the inferred latents"
model: siren-vae
then:
  latents: {mi: true}
parts:
  circuit: {graph: arithmetic-circuit-2, iw-samples: 32, warmup: select}
  ecoli: {graph: ecoli, iw-samples: 8, warmup: none}
  arth: {graph: arth, iw-samples: 8, warmup: select}
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
    iw-samples: 32
    warmup: none
