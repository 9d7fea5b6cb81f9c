# The ARTH150 gene network (Opgen-Rhein & Strimmer 2007). As in Mouton & Kroon, only its leaves are observed.
# Coefficients from the bnlearn repository (Marco Scutari; CC BY-SA 3.0), by way of pgmpy 1.0.0,
# with variances written as sds. This file is under the same licence.
name: arth
nodes:
  "4":
    linear: {intercept: 5.1322, weights: {"539": 0.2072}, sd: 0.26645825}
  "8":
    linear: {intercept: 9.3099, weights: {"209": -0.2486}, sd: 0.14798649}
  "13":
    linear: {intercept: 0.986, weights: {"331": 0.2848, "422": 0.3555}, sd: 0.26532998}
  "20":
    latent: true
    linear: {intercept: 1.2519, weights: {"781": 0.6878}, sd: 0.34132096}
  "26":
    linear: {intercept: 13.4678, weights: {"781": -0.8744}, sd: 0.18761663}
  "38":
    linear: {intercept: 9.2115, weights: {"570": -0.3867}, sd: 0.4039802}
  "47":
    latent: true
    linear: {intercept: -4.3126, weights: {"414": 0.2332, "422": 0.0752, "452": 0.1749, "629": 0.4852, "793": 0.2753}, sd: 0.21748563}
  "61":
    latent: true
    linear: {intercept: 4.154, weights: {"81": 0.0866, "570": 0.2124}, sd: 0.2521904}
  "63":
    latent: true
    linear: {intercept: 10.0413, weights: {"198": 0.3563, "738": -1.7981}, sd: 0.63686733}
  "78":
    linear: {intercept: 11.4859, weights: {"726": -0.5848}, sd: 0.23579652}
  "81":
    latent: true
    linear: {intercept: 4.9422, sd: 0.2310844}
  "86":
    latent: true
    linear: {intercept: 6.4859, weights: {"738": -0.3005}, sd: 0.53600373}
  "93":
    linear: {intercept: 8.4084, weights: {"539": -0.1896}, sd: 0.27331301}
  "96":
    linear: {intercept: 2.9708, weights: {"558": 0.3081}, sd: 0.61927377}
  "100":
    latent: true
    linear: {intercept: 8.1728, sd: 0.44575778}
  "101":
    linear: {intercept: 8.4813, weights: {"443": -0.1749}, sd: 0.34785054}
  "108":
    latent: true
    linear: {intercept: -0.8057, weights: {"81": 0.1449, "603": 1.0438}, sd: 0.18654758}
  "111":
    latent: true
    linear: {intercept: 6.2091, weights: {"61": -0.0762, "81": -0.1003, "570": 0.1759}, sd: 0.17635192}
  "126":
    linear: {intercept: 11.0126, weights: {"558": -0.3721, "783": 0.0759}, sd: 0.17691806}
  "135":
    linear: {intercept: 3.3612, weights: {"570": 0.2871}, sd: 0.34044089}
  "144":
    linear: {intercept: 9.9868, weights: {"81": -0.5413}, sd: 0.47244047}
  "155":
    linear: {intercept: 1.6324, weights: {"679": 0.7744}, sd: 0.2034699}
  "161":
    linear: {intercept: 11.0594, weights: {"558": -0.8166}, sd: 0.57017541}
  "181":
    linear: {intercept: 4.0091, weights: {"86": 0.0964, "783": 0.2441}, sd: 0.17320508}
  "187":
    linear: {intercept: 6.8132, weights: {"783": -0.4633}, sd: 0.68439755}
  "197":
    linear: {intercept: 2.308, weights: {"539": 0.6603}, sd: 0.92152048}
  "198":
    latent: true
    linear: {intercept: 5.4685, weights: {"81": 0.1712}, sd: 0.27658633}
  "209":
    latent: true
    linear: {intercept: 11.5206, weights: {"738": -0.9945}, sd: 0.2607681}
  "211":
    linear: {intercept: 5.9638, weights: {"81": -0.0692}, sd: 0.37389838}
  "219":
    linear: {intercept: 5.156, weights: {"570": 0.3281}, sd: 0.29478806}
  "226":
    linear: {intercept: 7.5884, weights: {"573": -0.6387}, sd: 0.61253571}
  "234":
    linear: {intercept: 5.0455, weights: {"570": 0.077}, sd: 0.33331667}
  "245":
    linear: {intercept: -5.8545, weights: {"100": 1.5347}, sd: 0.24103942}
  "248":
    linear: {intercept: 6.7767, weights: {"81": -0.1282}, sd: 0.53141321}
  "256":
    linear: {intercept: 9.9538, weights: {"558": -0.4655, "570": -0.1975}, sd: 0.27730849}
  "269":
    linear: {intercept: 4.6472, weights: {"558": 0.07, "783": 0.2269}, sd: 0.19723083}
  "272":
    latent: true
    linear: {intercept: 9.8012, weights: {"108": -0.5591, "414": -0.1326, "452": 0.4957, "603": 0.4787, "726": -0.8401}, sd: 0.23}
  "281":
    linear: {intercept: 5.0507, weights: {"627": 0.2771}, sd: 0.47296934}
  "289":
    latent: true
    linear: {intercept: 11.7218, weights: {"272": -0.4195, "414": 0.4619, "452": 0.5134, "726": -1.2224}, sd: 0.46141088}
  "296":
    linear: {intercept: -2.0932, weights: {"100": 1.2376}, sd: 0.29325757}
  "299":
    linear: {intercept: 8.6286, weights: {"444": -0.4689}, sd: 0.34985711}
  "328":
    linear: {intercept: -23.722, weights: {"519": 3.9253}, sd: 0.71812255}
  "331":
    latent: true
    linear: {intercept: -5.1809, weights: {"47": -0.2451, "414": 0.2656, "422": 0.8156, "452": 0.3736, "479": 0.601}, sd: 0.3312099}
  "342":
    linear: {intercept: 8.2875, weights: {"558": -0.4221}, sd: 0.40373258}
  "360":
    linear: {intercept: 7.9326, weights: {"539": 0.2174}, sd: 0.41509035}
  "363":
    linear: {intercept: 5.3482, weights: {"558": 0.2372}, sd: 0.38704005}
  "368":
    linear: {intercept: 3.7483, weights: {"81": 0.4663}, sd: 0.4580393}
  "377":
    linear: {intercept: 4.059, weights: {"81": 0.3844}, sd: 0.44877611}
  "378":
    linear: {intercept: 6.331, weights: {"570": -0.1535}, sd: 0.34655447}
  "412":
    linear: {intercept: 1.3358, weights: {"100": 0.9005}, sd: 0.21610183}
  "414":
    latent: true
    linear: {intercept: 5.4072, sd: 0.90542808}
  "422":
    latent: true
    linear: {intercept: 6.5155, sd: 0.39484174}
  "443":
    latent: true
    linear: {intercept: 7.7066, weights: {"600": -0.2245}, sd: 0.15620499}
  "444":
    latent: true
    linear: {intercept: 4.1477, weights: {"63": -0.1837, "738": 0.4696}, sd: 0.13190906}
  "452":
    latent: true
    linear: {intercept: 10.7528, weights: {"414": 0.3269, "603": -0.9352, "726": 0.1174}, sd: 0.27018512}
  "454":
    linear: {intercept: 7.0918, weights: {"783": -0.2643}, sd: 0.25119713}
  "460":
    linear: {intercept: 8.5323, weights: {"570": -0.2733}, sd: 0.39572718}
  "464":
    linear: {intercept: -1.6954, weights: {"570": 1.261}, sd: 0.98498731}
  "479":
    latent: true
    linear: {intercept: 0.4428, weights: {"47": 0.6766, "422": -0.0745, "629": 0.1347, "793": 0.3957}, sd: 0.27838822}
  "480":
    linear: {intercept: 2.5568, weights: {"61": 0.7079, "738": 0.0245}, sd: 0.22891046}
  "496":
    linear: {intercept: -12.4819, weights: {"111": 3.0491}, sd: 0.30528675}
  "519":
    latent: true
    linear: {intercept: 6.9941, sd: 0.23086793}
  "537":
    linear: {intercept: -4.4584, weights: {"111": 1.7804}, sd: 0.5425864}
  "539":
    latent: true
    linear: {intercept: 7.7949, weights: {"585": -0.242}, sd: 0.42213742}
  "540":
    linear: {intercept: 0.8277, weights: {"738": 0.8752}, sd: 0.23345235}
  "547":
    linear: {intercept: 3.6154, weights: {"783": 0.3147}, sd: 0.30049958}
  "554":
    linear: {intercept: 9.6621, weights: {"570": -0.4245}, sd: 0.40112342}
  "558":
    latent: true
    linear: {intercept: 6.2466, weights: {"783": 0.0181}, sd: 0.30724583}
  "560":
    latent: true
    linear: {intercept: 8.7056, weights: {"272": -0.0977, "627": 0.0849, "726": -0.4719}, sd: 0.13527749}
  "565":
    linear: {intercept: 4.8025, weights: {"443": 0.6}, sd: 0.26907248}
  "570":
    latent: true
    linear: {intercept: 5.7029, weights: {"81": 0.203, "422": -0.2107}, sd: 0.35707142}
  "573":
    latent: true
    linear: {intercept: 11.6569, weights: {"20": -0.8136, "443": -0.48}, sd: 0.34568772}
  "576":
    linear: {intercept: 5.0598, weights: {"570": 0.0631}, sd: 0.44833024}
  "585":
    latent: true
    linear: {intercept: 5.0583, weights: {"570": 0.0943}, sd: 0.48538644}
  "596":
    linear: {intercept: 6.4345, weights: {"539": 0.2123}, sd: 0.34394767}
  "598":
    linear: {intercept: 1.2418, weights: {"570": 0.8931}, sd: 0.66925332}
  "600":
    latent: true
    linear: {intercept: 2.6107, weights: {"699": 0.7912}, sd: 0.28142495}
  "603":
    latent: true
    linear: {intercept: 4.28, weights: {"781": 0.2479}, sd: 0.21817424}
  "622":
    linear: {intercept: 8.8347, weights: {"81": -0.589}, sd: 0.3548239}
  "623":
    linear: {intercept: 6.9743, weights: {"570": 0.443}, sd: 0.47927028}
  "627":
    latent: true
    linear: {intercept: 13.4429, weights: {"422": -0.8809, "738": -0.3348}, sd: 0.59665736}
  "629":
    latent: true
    linear: {intercept: 2.4471, weights: {"422": 0.9676}, sd: 0.26888659}
  "636":
    linear: {intercept: 0.4616, weights: {"81": 0.4277, "738": 0.5174}, sd: 0.28618176}
  "640":
    linear: {intercept: 5.937, weights: {"783": 0.0513}, sd: 0.22226111}
  "651":
    linear: {intercept: 5.0697, weights: {"570": 0.2513}, sd: 0.38431758}
  "661":
    linear: {intercept: 4.2778, weights: {"627": 0.2784}, sd: 0.41904654}
  "665":
    linear: {intercept: 7.8195, weights: {"81": -0.2002}, sd: 0.32310989}
  "666":
    linear: {intercept: 8.6544, weights: {"81": -0.6618}, sd: 0.49081565}
  "677":
    linear: {intercept: -10.1786, weights: {"479": 0.0891, "714": 2.0765}, sd: 0.53637673}
  "679":
    latent: true
    linear: {intercept: 4.848, weights: {"783": 0.1765}, sd: 0.20322401}
  "686":
    linear: {intercept: 4.727, weights: {"198": -0.0066}, sd: 0.62016127}
  "699":
    latent: true
    linear: {intercept: 2.8579, weights: {"570": 0.3212}, sd: 0.41279535}
  "712":
    linear: {intercept: 5.9831, weights: {"81": 0.2687}, sd: 0.49223978}
  "714":
    latent: true
    linear: {intercept: -1.5194, weights: {"47": 0.1471, "331": -0.2181, "422": 0.6164, "452": 0.5488, "479": 0.0671, "629": 0.0842}, sd: 0.18193405}
  "726":
    latent: true
    linear: {intercept: 7.0906, weights: {"414": -0.3037}, sd: 0.24899799}
  "736":
    linear: {intercept: 2.1302, weights: {"47": 0.4158, "422": 0.6011}, sd: 0.21283797}
  "738":
    latent: true
    linear: {intercept: 4.568, sd: 0.28513155}
  "739":
    linear: {intercept: 9.606, weights: {"558": -0.2448}, sd: 0.30364453}
  "758":
    linear: {intercept: 9.8434, weights: {"539": -0.6837}, sd: 1.0587729}
  "767":
    linear: {intercept: 12.0314, weights: {"81": -1.4591, "570": 0.0829}, sd: 0.40087405}
  "778":
    linear: {intercept: -4.6844, weights: {"539": 1.3877}, sd: 2.3358296}
  "779":
    latent: true
    linear: {intercept: 11.4051, weights: {"198": -1.0178}, sd: 0.26570661}
  "781":
    latent: true
    linear: {intercept: 4.3859, weights: {"783": 0.1719}, sd: 0.24596748}
  "783":
    latent: true
    linear: {intercept: 3.619, sd: 1.0303397}
  "786":
    linear: {intercept: 8.7394, weights: {"289": 0.046, "414": -0.1479, "726": 0.1946}, sd: 0.13490738}
  "793":
    latent: true
    linear: {intercept: 6.4972, weights: {"81": 0.4869, "560": -0.5856, "629": 0.2827}, sd: 0.18439089}
  "798":
    linear: {intercept: 7.2223, weights: {"779": 0.0565}, sd: 0.351141}
