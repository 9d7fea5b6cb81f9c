"""python graphs/eight-pairs.py > graphs/eight-pairs.csv

Eight independent pairs of the toy densities of Wehenkel & Louppe, with every column z-scored.
"""

import sys

import numpy as np
import pandas as pd

ROWS = 10_000
random = np.random.default_rng(0)


def uniform() -> np.ndarray:
    return random.uniform(size=ROWS)


def one_of(count: int) -> np.ndarray:
    return random.integers(count, size=ROWS)


def noise(sd: float) -> np.ndarray:
    return sd * (random.normal(size=ROWS) + 1j * random.normal(size=ROWS))


def pairs() -> dict[str, np.ndarray]:
    """Each pair as complex numbers, x + iy."""
    spiral, roll = 3 * np.pi * np.sqrt(uniform()), 1.5 * np.pi * (1 + 2 * uniform())
    arm = -spiral * np.exp(-1j * spiral) + (uniform() + 1j * uniform()) / 2
    blade = random.normal(1, 0.3, ROWS) + 1j * random.normal(0, 0.1, ROWS)
    across, moon = 4 * uniform() - 2, np.exp(1j * np.pi * uniform())
    return {
        "spirals": (2 * one_of(2) - 1) * arm / 3 + noise(0.1),
        "gaussians": 4 * np.exp(1j * np.pi / 4 * one_of(8)) + noise(0.5),
        "roll": roll * np.exp(1j * roll) + noise(1),
        "circles": (1 + one_of(2)) / 2 * np.exp(2j * np.pi * uniform()) + noise(0.08),
        "line": 5 * uniform() * (1 + 1j) + noise(0.1),
        "pinwheel": blade * np.exp(-1j * (2 * np.pi * one_of(5) / 5 + np.exp(blade.real) / 4)),
        "checkerboard": across + 1j * (uniform() - 2 * one_of(2) + np.floor(across) % 2),
        "moons": np.where(one_of(2), moon, 1 + 0.5j - moon) + noise(0.1),
    }


if __name__ == "__main__":
    table = pd.DataFrame(
        {f"{name}_{axis}": part for name, z in pairs().items() for axis, part in (("x", z.real), ("y", z.imag))}
    )
    ((table - table.mean()) / table.std()).to_csv(sys.stdout, index=False, float_format="%.3f", lineterminator="\n")
