# bnflow run study --set graph=mine.yaml --set data=mine.csv --jobs 2 | bnflow report --html study.html
#
# A model that your graph or table does not allow is skipped: the flows need a column for every node, the VAEs need
# a latent node, and only grf-markov takes text. Without --set it runs on protein.
about: Every model on your own graph and table, and the graph against none, a full one and a learned one
graph: protein
seed: 0:2
optional: true
parts:
  flows:
    model: [gaussian, gnf-a, gnf-m, gnf-s, sccnf, rf, grf, grf-plus, grf-markov]
  structures:
    model: grf-markov
    structure: [empty, full, learned]
  vaes:
    model: [vae, vae-iaf-maf, siren-vae, siren-plus]
