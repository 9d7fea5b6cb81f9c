# bnflow run table10 --jobs 2 | bnflow report --pivot structure
about: "Table 10: the true graph against others with the same transitive closure"
graph: [protein, ecoli, tree]
model: grf
structure: ["true", rewired, reduced]
budget: [small, large]
seed: 0:4
