# bnflow run poster-l1 --jobs 2 | bnflow report --html poster-l1.html
about: "The poster's l1 curves: the graph learned at each penalty, beside the true and the autoregressive one"
graph: [eight-pairs, protein]
model: gnf-m
blocks: 1
width: 150
seed: 0:2
parts:
  learned:
    structure: learned
    learn: poster
    l1: [0, 1, 4, 16, 64, 256]
  prescribed:
    structure: ["true", full]
