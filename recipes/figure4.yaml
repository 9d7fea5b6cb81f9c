# bnflow run figure4 --jobs 2 | bnflow report --plots figure4
#
# It reuses the runs of table4.
about: "Figure 4: which latents collapse"
graph: [arithmetic-circuit-2, arth]
model: [vae, siren-vae]
warmup: none
lr: 0.001
seed: 0:4
per-model:
  siren-vae:
    structure: [full, "true"]
