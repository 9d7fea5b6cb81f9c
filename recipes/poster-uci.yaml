# bnflow run poster-uci --jobs 2 | bnflow report --pivot graph
#
# The schedule and the embedding are our own choices. With no graph, the table's columns are the nodes, and
# the baselines order them by name.
about: "The poster's learned topology on five UCI tables: coupling, autoregressive and learned conditioners"
model: [gnf-a, gnf-m]
blocks: 1
hidden-layers: 3
activation: relu
decay: 0
tails: learned
averaged: false
type: {"*": real}
raw: false
split-seed: 0
task: density
schedule: plateau
lr: 0.001
patience: 10
ramp: 0
learn: poster
per-model:
  gnf-m: {normalizer: monotonic, embedding: 8, quadrature: 20}
seed: 0:2
supply: Bring the splits of Papamakarios et al. 2017, as CSV with a header.
parts:
  power:
    data: power-train.csv
    test: power-test.csv
    batch-size: 2500
    width: 60
    weight-decay: 1e-5
    structure: [coupling, full, learned]
    per-model:
      gnf-a: {normalizer: affine}
      gnf-m: {integrand-width: 100, integrand-layers: 3}
  gas:
    data: gas-train.csv
    test: gas-test.csv
    batch-size: 10000
    width: 80
    weight-decay: 1e-3
    structure: [coupling, full, learned]
    per-model:
      gnf-a: {normalizer: affine}
      gnf-m: {integrand-width: 200, integrand-layers: 3}
  hepmass:
    data: hepmass-train.csv
    test: hepmass-test.csv
    batch-size: 100
    width: 210
    weight-decay: 1e-4
    structure: [coupling, full, learned]
    per-model:
      gnf-a: {normalizer: affine}
      gnf-m: {integrand-width: 200, integrand-layers: 3}
  miniboone:
    data: miniboone-train.csv
    test: miniboone-test.csv
    batch-size: 100
    width: 430
    weight-decay: 1e-2
    structure: [coupling, full, learned]
    per-model:
      gnf-a: {normalizer: affine}
      gnf-m: {integrand-width: 40, integrand-layers: 3}
  bsds300:
    data: bsds300-train.csv
    test: bsds300-test.csv
    batch-size: 100
    width: 630
    weight-decay: 1e-4
    structure: [coupling, full, learned]
    per-model:
      gnf-a: {normalizer: affine}
      gnf-m: {integrand-width: 150, integrand-layers: 3}
