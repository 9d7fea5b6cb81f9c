"""A fitted model as queries see it: each node's distribution given its parents."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import CellValue
from bnflow_cli.errors import RunFailed
from bnflow_cli.graph.dag import Dag
from bnflow_cli.models.flow import Factorised

Setting = Mapping[str, CellValue]  # a value for each of some nodes, in the data's units


@dataclass(frozen=True)
class Mechanisms:
    """A flow that factorises, with the graph that it follows and its map to the data's units."""

    flow: Factorised
    dag: Dag
    columns: Columns
    device: torch.device

    def place(self, node: str) -> int:
        """Return a node's column in the model's rows."""
        return self.columns.names.index(node)

    def encode(self, table: pd.DataFrame) -> Tensor:
        """Return a table in the model's units."""
        return torch.from_numpy(self.columns.encode(table)[0]).to(self.device, torch.float32)

    def decode(self, values: Tensor) -> pd.DataFrame:
        """Return rows in the data's units."""
        if not values.isfinite().all():
            raise RunFailed("the model gave a value that is not finite. Is the question far outside the data?")
        return self.columns.decode(values.cpu().numpy())

    def assign(self, values: Tensor, setting: Setting) -> None:
        """Write a setting into every one of the model's rows."""
        for node, value in setting.items():
            values[:, self.place(node)] = self.columns.by_name[node].encode_value(value)

    def past_a_category(self, setting: Setting) -> list[str]:
        """Return the nodes whose value in a given row, under another setting, the data cannot tell."""
        categorical = [node for node in self.dag.descendants(setting) if self.columns.by_name[node].levels]
        return [*categorical, *self.dag.do(setting).descendants(categorical)]

    def with_integers(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with each column of whole numbers in an integer type."""
        discrete = (column.name for column in self.columns.columns if column.grid and not column.text)
        return table.astype({name: "Int64" for name in discrete if (table[name].dropna() % 1 == 0).all()})
