# A network with a node of each kind that a spec can simulate, on which no default was tuned.
name: mixed
nodes:
  ward: {dist: "categorical(4, 3, 2, 1)"}
  frailty: {dist: "normal(0, 1)"}
  adherence: {dist: "uniform(0, 1)"}
  treated: {dist: "bernoulli(sigmoid(frailty + cos(2 * ward)))"}
  relapse: {dist: "bernoulli(sigmoid(frailty - 2 * treated * adherence - 2))"}
  visits: {dist: "poisson(exp(0.4 * frailty + relapse))"}
  rating: {dist: "categorical(exp(frailty), 1.5, 2, exp(treated), exp(treated - frailty))"}
  stay: {dist: "exponential(1 / (2 + visits))"}
  cost: {dist: "lognormal(5 + 0.5 * log(1 + stay) + 0.3 * treated, 0.4)"}
  change: {dist: "laplace(tanh(frailty) - 0.3 * rating, 0.5)"}
