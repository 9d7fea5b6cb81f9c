# Arithmetic Circuit with more observed nodes, from Mouton & Kroon, appendix B.1.
# z0, z1, x0 and x1 are our reading of its Figure 13. That gives 17 edges, where its Table 4 has 15.
name: arithmetic-circuit-2
nodes:
  z0:
    latent: true
    dist: laplace(5, 1)
  z1:
    latent: true
    dist: laplace(-2, 1)
  z2:
    latent: true
    dist: normal(z0 * z1 / 7.9 - 7, 0.1)
  z3:
    latent: true
    dist: normal(7, 2)
  z4:
    latent: true
    dist: normal(tanh(z2 + z3), 0.1)
  x0:
    dist: normal(tanh(z0 + z1 - 2.8), 0.1)
  x1:
    dist: normal(tanh(z1), 1.1)
  x2:
    dist: normal(tanh(z2 + z3), 0.1)
  x3:
    dist: normal(z2 + 8, 0.1)
  x4:
    dist: normal(sigmoid(z3 - 7), 1.1)
  x5:
    dist: normal(z2 * z4 / 6.1, 0.1)
  x6:
    dist: normal(z4, 1.1)
  x7:
    dist: normal(z4, 0.1)
  x8:
    dist: normal(tanh(z4), 2.1)
  x9:
    dist: normal(sin(z4), 1.1)
