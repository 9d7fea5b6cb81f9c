# bnflow run poster-l1 --jobs 2 | bnflow report --html poster-l1.html
#
# The poster gives no sizes and no schedule, so these are our own. The prescribed runs are those of poster-prescribed.
about: "The poster's l1 curves: the graph learned at each penalty, beside the true and the autoregressive one"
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
  pairs-learned: {graph: eight-pairs, structure: learned, learn: poster, normalizer: monotonic, l1: [0, 1, 4, 16, 64, 256]}
  pairs-prescribed: {graph: eight-pairs, structure: ["true", full]}
  protein-learned: {graph: protein, structure: learned, learn: poster, normalizer: monotonic, l1: [0, 1, 4, 16, 64, 256]}
  protein-prescribed: {graph: protein, structure: ["true", full]}
