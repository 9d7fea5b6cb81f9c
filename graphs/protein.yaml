# Protein signalling in human T cells: the network and the 7,466 cells of Sachs et al. 2005.
# The rows come from the Causal Discovery Toolbox 0.6.0 (MIT), with the columns renamed.
# They pool nine experiments; only the first 853 are observational.
name: protein
data: protein.csv
nodes:
  plcg: {}
  pip3: {parents: [plcg]}
  pip2: {parents: [plcg, pip3]}
  pkc: {parents: [plcg, pip2]}
  pka: {parents: [pkc]}
  raf: {parents: [pkc, pka]}
  mek: {parents: [pkc, pka, raf]}
  erk: {parents: [pka, mek]}
  akt: {parents: [pka, erk, pip3]}
  p38: {parents: [pkc, pka]}
  jnk: {parents: [pkc, pka]}
