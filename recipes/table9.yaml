# bnflow run table9 --jobs 2 | bnflow report --pivot graph
about: "Table 9: LipSwish against LipMish"
model: grf
activation: [lipswish, lipmish]
budget: [small, large]
seed: 0:4
parts:
  density:
    graph: [arithmetic-circuit, tree, protein, ecoli]
  inference:
    graph: [arithmetic-circuit, tree, ecoli]
    task: inference
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
