# bnflow run figure6 | bnflow report --plots figure6
#
# The paper's run has no warm-up, without which latents collapse here.
about: "Figure 6: mutual information between latent and observed nodes, true and sampled"
graph: ecoli
model: siren-vae
iw-samples: 8
warmup: all
then:
  latents: {mi: true}
