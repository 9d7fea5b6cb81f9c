# bnflow run beyond --jobs 2 | bnflow report --html beyond.html
about: bnflow's own models and defaults, on the graphs of Tables 1 and 4
seed: 0:4
parts:
  flows:
    graph: [arithmetic-circuit, tree, protein, ecoli]
    model: [gnf-s, grf-plus, grf-markov]
  vaes:
    graph: [arithmetic-circuit-2, ecoli, arth]
    model: [siren-vae, siren-plus]
    train-size: [2G, default]
