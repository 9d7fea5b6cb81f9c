# bnflow run poster-prescribed --jobs 2 | bnflow report --pivot structure
about: "Wehenkel & Louppe's prescribed topology: one monotonic step on the true graph, against an autoregressive one"
graph: [arithmetic-circuit, eight-pairs, tree, protein]
model: gnf-m
blocks: 1
width: 150
structure: ["true", full]
seed: 0:2
