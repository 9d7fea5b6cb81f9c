# bnflow run table3 | bnflow report --html table3.html
#
# It reuses the runs of table1. Other jobs on the machine would disturb the times.
about: "Table 3: accuracy and time of inversion on tree"
graph: tree
model: [gnf-m, sccnf, grf]
budget: [small, large]
seed: 0:4
then:
  invert: {alpha: 0.1:1.9}
