"""A fitted model as queries see it: each node's distribution given its parents."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import CellValue
from bnflow_cli.data.kinds.ordinal import Ordinal
from bnflow_cli.data.tables import place
from bnflow_cli.errors import RunFailed, located
from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.conditionals import Conditionals
from bnflow_cli.models.joint_roots import Drawable

Setting = Mapping[str, CellValue]  # a value for each of some nodes, in the data's units


def level_label(level: CellValue) -> str:
    """Return a level as an answer names it."""
    return level if isinstance(level, str) else f"{level:.15g}"


@dataclass(frozen=True)
class Mechanisms:
    """A model that factorises, with the graph that it follows. `drawable` also keeps its roots' dependence."""

    graph: Conditionals
    drawable: Drawable
    dag: Dag
    device: torch.device

    @property
    def columns(self) -> Columns:
        """The map to the data's units."""
        return self.graph.columns

    def place(self, node: str) -> int:
        """Return a node's column in the model's rows."""
        return self.columns.names.index(node)

    def encode(self, table: pd.DataFrame) -> Batch:
        """Return a table in the model's units. Refuse a word or a code of which the model knows nothing."""
        rows = Batch.of(self.columns.encode(table), self.device)
        for column in self.columns.columns:
            is_amount = column.ordered and not column.text
            if isinstance(column, Ordinal) and not is_amount and table[column.name].isin(column.unseen).any():
                row = int(table[column.name].isin(column.unseen).argmax())
                with located(place(table, row, column.name)):
                    column.check_value(table[column.name].iloc[row])
        return rows

    def decode(self, values: Tensor) -> pd.DataFrame:
        """Return rows in the data's units."""
        if not values.isfinite().all():
            raise RunFailed("the model gave a value that is not finite. Is the question far outside the data?")
        return self.columns.decode(values.cpu().numpy())

    def assign(self, values: Tensor, setting: Setting) -> None:
        """Write a setting into every one of the model's rows."""
        for node, value in setting.items():
            column = self.columns.by_name[node]
            values[:, self.place(node)] = column.point(column.number(value)).item()

    def is_unordered(self, node: str) -> bool:
        """Say whether a node has several levels, with no order by which to tell what its noise is."""
        column = self.columns.by_name[node]
        return not column.ordered and len(column.levels) > 2

    def past_a_category(self, setting: Setting) -> list[str]:
        """Return the nodes whose draws under two settings cannot be paired by their noise."""
        unordered = [node for node in self.dag.descendants(setting) if self.is_unordered(node)]
        return [*unordered, *self.dag.do(setting).descendants(unordered)]

    def with_integers(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with each column of whole numbers in an integer type."""
        whole = (column.name for column in self.columns.columns if column.whole and table[column.name].dtype != object)
        return table.astype({name: "Int64" for name in whole if (table[name].dropna() % 1 == 0).all()})
