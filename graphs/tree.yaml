# Tree (Wehenkel & Louppe 2021), as Mouton & Kroon adapt it in appendix B.1. The mean of x0 is our inference.
#
# (z0, z1) and (z2, z3) are mixtures of round Gaussians in the plane. The first of each pair follows the
# marginal. The second weighs each centre by how likely it makes the first: -(first - centre)^2 / (2 variance).
name: tree
nodes:
  z0:  # centres (1, 1) and (-1, -1); variance 0.2
    latent: true
    mixture:
      - dist: normal(1, sqrt(0.2))
      - dist: normal(-1, sqrt(0.2))
  z1:
    latent: true
    mixture:
      - {log_weight: (z0 - 1)^2 / -0.4, dist: "normal(1, sqrt(0.2))"}
      - {log_weight: (z0 + 1)^2 / -0.4, dist: "normal(-1, sqrt(0.2))"}
  z2:  # centres (0, +-1.5), (+-1.5, 0) and (+-1, +-1); variance 0.1
    latent: true
    mixture:
      - {weight: 1, dist: "normal(-1.5, sqrt(0.1))"}
      - {weight: 2, dist: "normal(-1, sqrt(0.1))"}
      - {weight: 2, dist: "normal(0, sqrt(0.1))"}
      - {weight: 2, dist: "normal(1, sqrt(0.1))"}
      - {weight: 1, dist: "normal(1.5, sqrt(0.1))"}
  z3:
    latent: true
    mixture:
      - {log_weight: z2^2 / -0.2, dist: "normal(1.5, sqrt(0.1))"}
      - {log_weight: (z2 - 1)^2 / -0.2, dist: "normal(1, sqrt(0.1))"}
      - {log_weight: (z2 - 1.5)^2 / -0.2, dist: "normal(0, sqrt(0.1))"}
      - {log_weight: (z2 - 1)^2 / -0.2, dist: "normal(-1, sqrt(0.1))"}
      - {log_weight: z2^2 / -0.2, dist: "normal(-1.5, sqrt(0.1))"}
      - {log_weight: (z2 + 1)^2 / -0.2, dist: "normal(-1, sqrt(0.1))"}
      - {log_weight: (z2 + 1.5)^2 / -0.2, dist: "normal(0, sqrt(0.1))"}
      - {log_weight: (z2 + 1)^2 / -0.2, dist: "normal(1, sqrt(0.1))"}
  z4:
    latent: true
    dist: normal(max(z0, z1), 1)
  z5:
    latent: true
    dist: normal(min(z2, z3), 1)
  x0:
    dist: normal((sin(z4 + z5) + cos(z4 + z5)) / 2, 1)
