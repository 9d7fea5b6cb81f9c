# bnflow run table1 --jobs 2 | bnflow report --html table1.html
#
# For the paper's own schedule, and its choice of settings by validation loss, add
#   --set schedule=plateau --set lr=0.01,0.001 --set patience=10,20,30 --set choose=lr,patience
about: "Mouton & Kroon's Table 1: four graphical flows, for density and for inference"
model: [gnf-a, gnf-m, sccnf, grf]
budget: [small, large]
seed: 0:4
parts:
  circuit:
    graph: arithmetic-circuit
    per-model:
      gnf-m: {blocks: 2}  # as the paper's small one; a single step falls a nat short
  density:
    graph: [tree, protein, ecoli]
  circuit-inference:
    graph: arithmetic-circuit
    task: inference
    per-model:
      grf: {lr: [0.01, 0.001], choose: lr}  # at 0.01 a deep one often settles in a false mode
  inference:
    graph: [tree, ecoli]
    task: inference
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
