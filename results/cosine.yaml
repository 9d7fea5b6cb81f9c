# bnflow run results/cosine.yaml --jobs 2 | bnflow report --within budget
#
# results/figures.sh runs its parts, with the seeds that docs/results.md states.
about: Table 1's flows and Table 4's VAEs on z-scored columns, at bnflow's own sizes and on the cosine schedule
schedule: cosine
type: {"*": real}
raw: false
per-model:
  gnf-a: {tails: learned, averaged: false}
  gnf-m: {tails: learned, averaged: false}
parts:
  circuit:
    graph: arithmetic-circuit
    model: [gnf-a, gnf-m, sccnf, grf]
    budget: [small, large]
    per-model:
      gnf-m: {blocks: 2}  # A single step falls a nat short.
  density:
    graph: [tree, protein, ecoli]
    model: [gnf-a, gnf-m, sccnf, grf]
    budget: [small, large]
  circuit-inference:
    graph: arithmetic-circuit
    task: inference
    tempering: 0
    model: [gnf-a, gnf-m, sccnf, grf]
    budget: [small, large]
    per-model:
      grf: {lr: [0.01, 0.001], choose: lr}
  inference:
    graph: [tree, ecoli]
    task: inference
    tempering: 0
    model: [gnf-a, gnf-m, sccnf, grf]
    budget: [small, large]
  vaes:
    graph: [arithmetic-circuit-2, ecoli, arth]
    model: [vae, vae-iaf-maf, siren-vae]
    train-size: [2G, default]
    warmup: none
    lr: 0.001
    per-model:
      siren-vae:
        structure: [full, random, "true"]
