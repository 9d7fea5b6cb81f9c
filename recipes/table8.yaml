# bnflow run table8 | bnflow report --html table8.html
#
# It reuses the runs of table1. Other jobs on the machine would disturb the times.
about: "Table 8 and Figures 15 to 18: inversion on the other graphs"
model: [gnf-m, sccnf, grf]
budget: [small, large]
seed: 0:4
then:
  invert: {alpha: 0.1:1.9}
parts:
  circuit:
    graph: arithmetic-circuit
    per-model:
      gnf-m: {blocks: 2}
  others:
    graph: [protein, ecoli]
  mehra:
    graph: mehra
    data: mehra.csv
    supply: MEHRA (Vitolo et al. 2018) is not shipped; it needs a column for each node of 'bnflow graph mehra'.
