# bnflow run figure21 --jobs 2 | bnflow report --plots figure21
about: "Figure 21: NLL by depth, for four activations"
model: grf
activation: [tanh, elu, lipswish, lipmish]
blocks: [2, 4, 8, 16]
seed: 0:4
parts:
  shipped:
    graph: [arithmetic-circuit, tree, protein, ecoli]
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
