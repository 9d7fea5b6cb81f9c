"""Run the pieces of both papers that have no result in this folder yet, in the order of pieces.txt.

    python results/reproduce.py                              everything that is left
    python results/reproduce.py --list                       only name it
    python results/reproduce.py table4 'ecoli-few-*' 0:4     one line of your own, in place of pieces.txt

It may be stopped at any time. Each piece adds its rows to RECIPE.csv as it ends, so commit results/ and recipes/.
"""

import argparse
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

import bnflow_cli

RESULTS = Path(__file__).resolve().parent
RECIPES = RESULTS.parent / "recipes"
# The one of a report's plots that each of these recipes is for.
PLOTS = {
    "figure3": "inversion",
    "figure4": "activity",
    "figure5": "information",
    "figure6": "information",
    "figure14": "inversion",
    "figure21": "blocks",
    "poster-l1": "l1",
}
# Only these keep a time, so only these need a machine with nothing else on it.
TIMED = ("table3", "table8")


def parts_of(recipe: str) -> dict[str, str]:
    """Return the text of each part of a recipe, which is one line. Those whose data is not shipped are left out."""
    listing = (RECIPES / f"{recipe}.yaml").read_text().partition("\nparts:\n")[2]
    parts = re.findall(r"^  (\S+): \{(.*)\}$", listing, re.MULTILINE)
    return {part: text for part, text in parts if "data:" not in text}


def read(name: str) -> pd.DataFrame:
    """Read one of the tables of results as text, so that writing it again changes no row."""
    path = RESULTS / f"{name}.csv"
    return pd.read_csv(path, dtype=str) if path.exists() else pd.DataFrame(columns=["part"])


def append(name: str, rows: pd.DataFrame) -> None:
    """Add rows to one of the tables of results."""
    rows = rows.dropna(axis="columns", how="all").round(4).convert_dtypes().astype("string")
    pd.concat([read(name), rows]).to_csv(RESULTS / f"{name}.csv", index=False)


def pieces(lines: list[list[str]]) -> Iterator[tuple[str, list[str], str]]:
    """Yield the recipe, parts and seeds of each piece left. A table's piece is one part, and a plot's is a line's."""
    passed = {path.stem: set(read(path.stem)["part"]) for path in RECIPES.glob("*.yaml")}
    for recipes, pattern, seeds in lines:
        for recipe in recipes.split(","):
            left = [part for part in parts_of(recipe) if fnmatch(part, pattern) and part not in passed[recipe]]
            passed[recipe].update(left)
            if recipe in PLOTS and left:
                yield recipe, left, seeds
            else:
                yield from ((recipe, [part], seeds) for part in left)


def train(recipe: str, parts: list[str], seeds: str, jobs: int) -> pd.DataFrame:
    """Run some parts of a recipe. A run that diverges is a result, but one that crashes stops the script."""
    runs = bnflow_cli.run(RECIPES / f"{recipe}.yaml", only={"part": parts}, options={"seed": seeds}, jobs=jobs)
    diverged = (runs["status"] == "failed") & runs["params"].notna()
    errors = runs.loc[~diverged, "error"].dropna()
    if len(errors):
        raise SystemExit(f"{recipe}: {errors.iloc[0]} The piece has no result yet.")
    return runs


def search(recipe: str, part: str, jobs: int) -> None:
    """Try the grid of rates and patience on seed 0, and write the winner into every recipe that has the part."""
    runs = train(recipe, [part], "0", jobs)
    append("search", runs[["part", "lr", "patience", "status", "epochs", "val_loss", "selected"]])
    winner = runs[runs["selected"]].iloc[0]
    choice = f"lr: {winner['lr']}, patience: {winner['patience']}"
    for path in RECIPES.glob("*.yaml"):
        text, found = re.subn(rf"^(  {part}: .*)\}}$", rf"\1, {choice}}}", path.read_text(), flags=re.MULTILINE)
        if found:
            path.write_text(text)


def run_piece(recipe: str, parts: list[str], seeds: str, jobs: int) -> None:
    """Search where no choice is written yet, run every seed, and keep the report's rows and its plot."""
    has_grid = "\nchoose:" in (RECIPES / f"{recipe}.yaml").read_text()
    for part in parts:
        if has_grid and "lr:" not in parts_of(recipe)[part]:
            search(recipe, part, jobs)
    runs = train(recipe, parts, seeds, jobs)
    if recipe in PLOTS:
        with tempfile.TemporaryDirectory() as folder:
            bnflow_cli.report(runs, plots=folder)
            (plot,) = Path(folder).glob(f"*-{PLOTS[recipe]}.png")
            shutil.copy(plot, RESULTS / f"{recipe}-{runs.loc[0, 'graph']}.png")
    rows = pd.concat(bnflow_cli.report(own).assign(part=part) for part, own in runs.groupby("part", sort=False))
    unwanted = "^(seconds|gap|best)" if recipe in TIMED else "^(seconds|gap|best)|invert_ms"
    append(recipe, rows.drop(columns=rows.filter(regex=unwanted).columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("line", nargs="*", help="RECIPES PARTS SEEDS, as in pieces.txt")
    parser.add_argument("--list", action="store_true", help="name the pieces that are left, and run none")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs to train at a time")
    arguments = parser.parse_args()
    if len(arguments.line) not in (0, 3):
        parser.error("give RECIPES PARTS SEEDS, or nothing.")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    listed = [line.partition("#")[0].split() for line in (RESULTS / "pieces.txt").read_text().splitlines()]
    lines = [arguments.line] if arguments.line else [line for line in listed if line]
    for recipe, parts, seeds in pieces(lines):
        print(recipe, ",".join(parts), seeds, flush=True)
        if not arguments.list:
            run_piece(recipe, parts, seeds, arguments.jobs)


if __name__ == "__main__":
    main()
