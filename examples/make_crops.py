"""Simulate crops.csv, the table of docs/tutorial.md. Each 10 kg of fertiliser truly adds 0.3 t to the yield."""

from pathlib import Path

import numpy as np
import pandas as pd

FIELDS = 2000
generator = np.random.default_rng(0)
soil = generator.choice(["clay", "loam", "sand"], FIELDS, p=[0.35, 0.4, 0.25])
rain = generator.gamma(12, 4, FIELDS)
# Farmers fertilise poor soil most, so in the raw table fertiliser looks harmful.
quality = pd.Series(soil).map({"clay": 0.0, "loam": 1.0, "sand": -1.0}).to_numpy()
fertiliser = generator.normal(80 - 20 * quality, 15)
pests = generator.random(FIELDS) < 1 / (1 + np.exp((55 - rain) / 8))
crop = generator.normal(4 + 1.8 * quality + 0.03 * fertiliser + 2 * np.tanh((rain - 40) / 20) - 0.8 * pests, 0.5)
table = pd.DataFrame(
    {
        "field": [f"F{k:04}" for k in range(FIELDS)],
        # The soil of a field with a good harvest is often not looked up.
        "soil": pd.Series(soil).mask(generator.random(FIELDS) < 0.05 + 0.3 * (crop > np.median(crop))),
        "rain": pd.Series(rain.round(1)).mask(generator.random(FIELDS) < 0.05),
        "fertiliser": fertiliser.round(1),
        "pests": np.where(pests, "yes", "no"),
        "yield": crop.round(2),
    }
)
table.to_csv(Path(__file__).with_name("crops.csv"), index=False)
