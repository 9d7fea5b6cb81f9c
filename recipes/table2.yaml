# bnflow run table2 --jobs 2 | bnflow report --pivot graph
about: "Table 2: GRF against the residual flow that has no graph"
model: [grf, rf]
budget: [small, large]
seed: 0:4
parts:
  shipped:
    graph: [arithmetic-circuit, tree, protein, ecoli]
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
