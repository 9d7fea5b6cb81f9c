# The ECOLI70 gene network (Schaefer & Strimmer 2005), cut to the 44 nodes and 59 edges of Mouton & Kroon:
# without nmpC and ftsJ, and (our reconstruction) without the nine edges whose parent is observed.
# Coefficients from the bnlearn repository (Marco Scutari; CC BY-SA 3.0), by way of pgmpy 1.0.0,
# with variances written as sds. This file is under the same licence.
name: ecoli
nodes:
  aceB:
    linear: {intercept: 0.1324, weights: {icdA: 1.0464}, sd: 0.29206164}
  asnA:
    latent: true
    linear: {intercept: 0.3494, weights: {ygcE: 0.7975}, sd: 0.30232433}
  atpD:
    latent: true
    linear: {intercept: -0.0403, weights: {sucA: 0.2603, ygcE: -0.7252}, sd: 0.64272856}
  atpG:
    linear: {intercept: -0.8908, weights: {sucA: 0.618}, sd: 0.62793312}
  b1191:
    latent: true
    linear: {intercept: 1.273, sd: 0.78012819}
  b1583:
    linear: {intercept: 1.382, weights: {lacA: -0.2457}, sd: 1.0528533}
  b1963:
    linear: {intercept: 0.9649, weights: {yheI: 1.0376}, sd: 0.61384037}
  cchB:
    linear: {intercept: 1.0695, weights: {fixC: 0.618}, sd: 0.80037491}
  cspA:
    latent: true
    linear: {intercept: -0.4265, weights: {cspG: 0.2887}, sd: 1.239637}
  cspG:
    latent: true
    linear: {intercept: 2.0261, sd: 1.0370632}
  dnaG:
    linear: {intercept: 0.117, weights: {yheI: 0.1955}, sd: 0.36083237}
  dnaJ:
    linear: {intercept: 0.121, weights: {sucA: -0.8085}, sd: 0.75855125}
  dnaK:
    latent: true
    linear: {intercept: -0.2469, weights: {yheI: 1.0797}, sd: 0.53925875}
  eutG:
    latent: true
    linear: {intercept: 1.2654, sd: 0.83132424}
  fixC:
    latent: true
    linear: {intercept: 0.3165, weights: {b1191: 0.9406}, sd: 1.0634378}
  flgD:
    linear: {intercept: -0.5167, weights: {sucA: 0.6362}, sd: 0.62681736}
  folK:
    linear: {intercept: 0.5641, weights: {yheI: 0.8181}, sd: 0.36660606}
  gltA:
    linear: {intercept: -0.9572, weights: {sucA: 0.379}, sd: 0.83036137}
  hupB:
    linear: {intercept: -0.1821, weights: {cspA: -0.2984}, sd: 0.34044089}
  ibpB:
    linear: {intercept: -0.4227, weights: {eutG: 1.4471}, sd: 0.67889616}
  icdA:
    latent: true
    linear: {intercept: -0.4155, weights: {asnA: 0.5228, ygcE: -1.0585}, sd: 0.56382621}
  lacA:
    latent: true
    linear: {intercept: 0.4469, weights: {asnA: 0.2724, cspG: 0.2539}, sd: 1.6991174}
  lacY:
    latent: true
    linear: {intercept: -0.1149, weights: {asnA: -0.204, cspG: -0.2241, eutG: 0.3537, lacA: 1.0462}, sd: 0.24535688}
  lacZ:
    linear: {intercept: 0.2, weights: {asnA: -0.0161, lacA: 1.3684, lacY: -0.4376}, sd: 0.58378078}
  lpdA:
    linear: {intercept: -0.1007, weights: {yedE: 0.9609}, sd: 0.37403208}
  mopB:
    linear: {intercept: 0.0357, weights: {dnaK: 0.8958}, sd: 0.56026779}
  nuoM:
    linear: {intercept: -2.0176, weights: {lacY: 0.4083}, sd: 0.90183147}
  pspA:
    linear: {intercept: -0.1901, weights: {cspG: 0.1079, yedE: -0.7456}, sd: 0.41521079}
  pspB:
    linear: {intercept: -0.249, weights: {cspG: 0.2759, yedE: -0.9886}, sd: 0.52019227}
  sucA:
    latent: true
    linear: {intercept: 0.0243, weights: {eutG: -1.0894}, sd: 0.81154174}
  sucD:
    linear: {intercept: -0.5907, weights: {sucA: 0.683}, sd: 0.66}
  tnaA:
    linear: {intercept: -0.3861, weights: {b1191: -0.5926, fixC: -0.2442, sucA: 0.1106}, sd: 0.31016125}
  yaeM:
    linear: {intercept: 0.3665, weights: {cspG: 1.4722, lacA: -0.7173}, sd: 0.81}
  yceP:
    linear: {intercept: -0.128, weights: {eutG: 1.1409, fixC: -0.3267}, sd: 0.40914545}
  ycgX:
    linear: {intercept: 0.1584, weights: {fixC: -0.2716, yheI: 1.2448}, sd: 0.50547008}
  yecO:
    linear: {intercept: 0.2719, weights: {cspG: 0.7949}, sd: 0.47423623}
  yedE:
    latent: true
    linear: {intercept: -0.1606, weights: {cspG: -0.642}, sd: 0.52640289}
  yfaD:
    linear: {intercept: 0.1628, weights: {eutG: 0.2876, sucA: -0.2437}, sd: 0.43243497}
  yfiA:
    linear: {intercept: -1.1928, weights: {cspA: 0.8572}, sd: 0.56178288}
  ygbD:
    linear: {intercept: 1.3504, weights: {fixC: 0.6607}, sd: 0.86023253}
  ygcE:
    latent: true
    linear: {intercept: 0.524, weights: {b1191: 1.8815, sucA: 0.6327}, sd: 0.58557664}
  yhdM:
    linear: {intercept: 0.2085, weights: {sucA: -0.777}, sd: 0.76694198}
  yheI:
    latent: true
    linear: {intercept: -0.2137, weights: {atpD: -0.9633, yedE: 0.3382}, sd: 0.37496667}
  yjbO:
    linear: {intercept: 1.591, weights: {fixC: -0.0706}, sd: 1.3605881}
