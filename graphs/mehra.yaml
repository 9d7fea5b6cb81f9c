# Weather and air pollution: the continuous part of the MEHRA network (Vitolo et al. 2018) that Mouton & Kroon
# use. The edges are our reconstruction. The data is not included: bring it with --data.
name: mehra
nodes:
  wd: {latent: true}
  co: {latent: true}
  pm10: {latent: true}
  t2m: {parents: [wd]}
  ws: {parents: [wd]}
  blh: {parents: [wd]}
  ssr: {parents: [wd, co, pm10]}
  no2: {parents: [co, pm10]}
  so2: {parents: [co]}
  pm2.5: {parents: [pm10]}
