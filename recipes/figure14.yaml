# bnflow run figure14 --jobs 2 | bnflow report --plots figure14
about: "Figure 14: Newton's iteration against Banach's, by the Lipschitz bound"
graph: arithmetic-circuit
model: grf
lipschitz: [0.5, 0.7, 0.9, 0.99]
then:
  invert: {method: [newton, banach]}
