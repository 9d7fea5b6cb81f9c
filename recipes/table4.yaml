# bnflow run table4 --jobs 2 | bnflow report --html table4.html
#
# As in the paper, these train on the plain ELBO. siren-vae's default is to warm up; see table5 and beyond.
about: "Table 4: five VAEs, on few rows and on all"
model: [vae, vae-iaf-maf, siren-vae]
train-size: [2G, default]
warmup: none
lr: 0.001  # of the paper's two rates, the better by validation loss in a short trial; at 0.01 most latents collapse
seed: 0:4
per-model:
  siren-vae:
    structure: [full, random, "true"]
parts:
  shipped:
    graph: [arithmetic-circuit-2, ecoli, arth]
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
