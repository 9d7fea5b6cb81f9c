# bnflow run poster-prescribed --jobs 2 | bnflow report --pivot structure
#
# The poster gives no sizes and no schedule, so these are our own.
about: "Wehenkel & Louppe's prescribed topology: one monotonic step on the true graph, against an autoregressive one"
type: {"*": real}
raw: false
split-seed: 0
task: density
schedule: cosine
epochs: 100
batch-size: 100
lr: 0.01
ramp: 0
weight-decay: 0
seed: 0:2
model: gnf-m
blocks: 1
width: 150
activation: relu
hidden-layers: 1
decay: 0
tails: learned
averaged: false
embedding: 8
integrand-width: 16
integrand-layers: 2
quadrature: 20
parts:
  circuit-prescribed: {graph: arithmetic-circuit, structure: ["true", full]}
  pairs-prescribed: {graph: eight-pairs, structure: ["true", full]}
  tree-prescribed: {graph: tree, structure: ["true", full]}
  protein-prescribed: {graph: protein, structure: ["true", full]}
