"""`catalogue`, which is `list` on the command line."""

import pandas as pd

from bnflow_cli.graph.spec import BUILTIN_FOLDER, builtin_names, load_spec
from bnflow_cli.models.registry import all_models
from bnflow_cli.sweeps.recipe import RECIPE_FOLDER, Recipe


def catalogue() -> pd.DataFrame:
    """List the models, and the built-in graphs and recipes.

    Returns:
        A row for each, with its `kind`, `name` and `summary`, and a model's `tasks` and `options`.

    Example:
        >>> bn.catalogue().set_index("name").loc["grf", "summary"]
        'graphical residual flow'
    """
    rows = []
    for name, model in all_models().items():
        abilities = {"tasks": " ".join(model.tasks), "options": " ".join(model.options)}
        rows.append({"kind": "model", "name": name, "summary": model.summary} | abilities)
    for name in builtin_names():
        spec = load_spec(BUILTIN_FOLDER / f"{name}.yaml")
        data = "with data" if spec.data else "needs your data"
        summary = f"{spec.dag.size_text()}; {'simulates its data' if spec.complete else data}"
        rows.append({"kind": "graph", "name": name, "summary": summary})
    for name in builtin_names(RECIPE_FOLDER):
        rows.append({"kind": "recipe", "name": name, "summary": Recipe.load(RECIPE_FOLDER / f"{name}.yaml").about})
    return pd.DataFrame(rows)
