# bnflow run figure3 | bnflow report --plots figure3
about: "Figure 3: reconstruction error by iteration and step size on tree"
graph: tree
model: [gnf-m, grf]
budget: large
then:
  invert: {alpha: 0.1:1.9}
