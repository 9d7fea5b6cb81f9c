# Heavy tails linked by nonlinear dependencies (Weilbach et al. 2020), as given by Mouton & Kroon, appendix B.1.
name: arithmetic-circuit
nodes:
  z0:
    latent: true
    dist: laplace(5, 1)
  z1:
    latent: true
    dist: laplace(-2, 1)
  z2:
    latent: true
    dist: normal(tanh(z0 + z1 - 2.8), 0.1)
  z3:
    latent: true
    dist: normal(z0 * z1, 0.1)
  z4:
    latent: true
    dist: normal(7, 2)
  z5:
    latent: true
    dist: normal(tanh(z3 + z4), 0.1)
  x0:
    dist: normal(z3, 0.1)
  x1:
    dist: normal(z5, 0.1)
