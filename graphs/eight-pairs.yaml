# Eight independent pairs of toy densities (Wehenkel & Louppe). eight-pairs.py makes the rows.
# A pair's direction is arbitrary. The line has noise, as without it there is no density.
name: eight-pairs
data: eight-pairs.csv
nodes:
  spirals_x: {}
  spirals_y: {parents: [spirals_x]}
  gaussians_x: {}
  gaussians_y: {parents: [gaussians_x]}
  roll_x: {}
  roll_y: {parents: [roll_x]}
  circles_x: {}
  circles_y: {parents: [circles_x]}
  line_x: {}
  line_y: {parents: [line_x]}
  pinwheel_x: {}
  pinwheel_y: {parents: [pinwheel_x]}
  checkerboard_x: {}
  checkerboard_y: {parents: [checkerboard_x]}
  moons_x: {}
  moons_y: {parents: [moons_x]}
