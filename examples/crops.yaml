name: crops
data: crops.csv
nodes:
  soil: {}
  rain: {}
  fertiliser: {parents: [soil]}
  pests: {parents: [rain]}
  yield: {parents: [soil, rain, fertiliser, pests]}
