# A nonlinear network with hidden factors, on which no default was tuned.
name: river
nodes:
  rain: {latent: true, dist: "normal(0, 1)"}
  heat: {latent: true, dist: "laplace(0, 0.8)"}
  flow: {latent: true, dist: "normal(exp(0.5 * rain) - 0.3 * heat, 0.3)"}
  algae: {latent: true, dist: "normal(2 * tanh(heat - flow + 1), 0.4)"}
  gauge: {dist: "normal(exp(0.6 * rain), 0.3)"}
  humidity: {dist: "normal(tanh(rain - 0.5 * heat), 0.2)"}
  air: {dist: "normal(heat, 0.4)"}
  water: {dist: "normal(tanh(heat) - 0.2 * flow, 0.2)"}
  level: {dist: "normal(flow, 0.3)"}
  silt: {dist: "normal(0.4 * flow * flow, 0.5)"}
  green: {dist: "normal(exp(0.7 * algae), 0.4)"}
  oxygen: {dist: "normal(sin(algae) + 0.3 * flow, 0.3)"}
  acidity: {dist: "normal(0.5 * algae * heat, 0.4)"}
