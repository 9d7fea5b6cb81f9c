# bnflow run table9 --jobs 2 | bnflow report --pivot graph
#
# The LipMish runs are those of table1.
# Their lr and patience won the paper's search on seed 0 (results/search.csv). LipSwish takes the same, except for density on
# arithmetic-circuit, where it had a search of its own.
about: "Table 9: LipSwish against LipMish"
type: {"*": real}
raw: true
split-seed: 0
task: density
structure: "true"
schedule: training-plateau
batch-size: 100
ramp: 0
weight-decay: 0
lr: [0.01, 0.001]
patience: [10, 20, 30]
choose: [lr, patience]
seed: 0:4
model: grf
activation: lipmish
lipschitz: 0.99
hidden-layers: 1
supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
parts:
  circuit-grf-small: {graph: arithmetic-circuit, budget: small, blocks: 8, width: 125, lr: 0.01, patience: 30}
  circuit-grf-small-lipswish: {graph: arithmetic-circuit, budget: small, blocks: 8, width: 125, activation: lipswish, lr: 0.01, patience: 30}
  circuit-grf-large: {graph: arithmetic-circuit, budget: large, blocks: 17, width: 200, lr: 0.01, patience: 30}
  circuit-grf-large-lipswish: {graph: arithmetic-circuit, budget: large, blocks: 17, width: 200, activation: lipswish, lr: 0.01, patience: 30}
  tree-grf-small: {graph: tree, budget: small, blocks: 8, width: 125, lr: 0.001, patience: 30}
  tree-grf-small-lipswish: {graph: tree, budget: small, blocks: 8, width: 125, activation: lipswish, lr: 0.001, patience: 30}
  tree-grf-large: {graph: tree, budget: large, blocks: 15, width: 215, lr: 0.001, patience: 10}
  tree-grf-large-lipswish: {graph: tree, budget: large, blocks: 15, width: 215, activation: lipswish, lr: 0.001, patience: 10}
  protein-grf-small: {graph: protein, raw: false, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  protein-grf-small-lipswish: {graph: protein, raw: false, budget: small, blocks: 9, width: 100, activation: lipswish, lr: 0.01, patience: 30}
  protein-grf-large: {graph: protein, raw: false, budget: large, blocks: 28, width: 100, lr: 0.01, patience: 30}
  protein-grf-large-lipswish: {graph: protein, raw: false, budget: large, blocks: 28, width: 100, activation: lipswish, lr: 0.01, patience: 30}
  ecoli-grf-small: {graph: ecoli, budget: small, blocks: 9, width: 100, lr: 0.01, patience: 30}
  ecoli-grf-small-lipswish: {graph: ecoli, budget: small, blocks: 9, width: 100, activation: lipswish, lr: 0.01, patience: 30}
  ecoli-grf-large: {graph: ecoli, budget: large, blocks: 16, width: 200, lr: 0.001, patience: 30}
  ecoli-grf-large-lipswish: {graph: ecoli, budget: large, blocks: 16, width: 200, activation: lipswish, lr: 0.001, patience: 30}
  mehra-grf-small: {graph: mehra, data: mehra.csv, raw: false, budget: small, blocks: 9, width: 125}
  mehra-grf-small-lipswish: {graph: mehra, data: mehra.csv, raw: false, budget: small, blocks: 9, width: 125, activation: lipswish}
  mehra-grf-large: {graph: mehra, data: mehra.csv, raw: false, budget: large, blocks: 17, width: 200}
  mehra-grf-large-lipswish: {graph: mehra, data: mehra.csv, raw: false, budget: large, blocks: 17, width: 200, activation: lipswish}
  circuit-grf-small-inference: {graph: arithmetic-circuit, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, lr: 0.01, patience: 30}
  circuit-grf-small-inference-lipswish: {graph: arithmetic-circuit, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, activation: lipswish, lr: 0.01, patience: 30}
  circuit-grf-large-inference: {graph: arithmetic-circuit, budget: large, blocks: 17, width: 200, task: inference, tempering: 0, lr: 0.01, patience: 30}
  circuit-grf-large-inference-lipswish: {graph: arithmetic-circuit, budget: large, blocks: 17, width: 200, task: inference, tempering: 0, activation: lipswish, lr: 0.01, patience: 30}
  tree-grf-small-inference: {graph: tree, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, lr: 0.001, patience: 30}
  tree-grf-small-inference-lipswish: {graph: tree, budget: small, blocks: 8, width: 125, task: inference, tempering: 0, activation: lipswish, lr: 0.001, patience: 30}
  tree-grf-large-inference: {graph: tree, budget: large, blocks: 15, width: 215, task: inference, tempering: 0, lr: 0.01, patience: 20}
  tree-grf-large-inference-lipswish: {graph: tree, budget: large, blocks: 15, width: 215, task: inference, tempering: 0, activation: lipswish, lr: 0.01, patience: 20}
  ecoli-grf-small-inference: {graph: ecoli, budget: small, blocks: 9, width: 100, task: inference, tempering: 0, lr: 0.01, patience: 30}
  ecoli-grf-small-inference-lipswish: {graph: ecoli, budget: small, blocks: 9, width: 100, task: inference, tempering: 0, activation: lipswish, lr: 0.01, patience: 30}
  ecoli-grf-large-inference: {graph: ecoli, budget: large, blocks: 16, width: 200, task: inference, tempering: 0, lr: 0.001, patience: 20}
  ecoli-grf-large-inference-lipswish: {graph: ecoli, budget: large, blocks: 16, width: 200, task: inference, tempering: 0, activation: lipswish, lr: 0.001, patience: 20}
