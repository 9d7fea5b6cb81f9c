"""Each node's distribution given its parents, over values as they are recorded.

A factorised flow gives a node an increasing map of its own line. So a cell of that line has the probability that the
base gives to its image, and a node can be drawn inside any interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from bnflow_cli.data.batch import Batch
from bnflow_cli.data.columns import Columns
from bnflow_cli.data.kinds.base import Column, Floats
from bnflow_cli.kernels import cells, fused
from bnflow_cli.kernels.backends import fusable_parts
from bnflow_cli.models.flow import Factorised
from bnflow_cli.models.tails import Tails

Edges = Sequence[tuple[int, int]]  # (parent, child)
BORDER_MARGIN = 1e-4  # so that rounding leaves a draw inside its bounds


def _recorded(column: Column, points: Floats) -> Floats:
    return column.point(column.decode(points))


class Conditionals:
    """A factorised flow, with the columns that say what its points stand for. Rows are in the model's units."""

    def __init__(self, flow: Factorised, columns: Columns, tails: Tails | None = None) -> None:
        self.flow = flow
        self.columns = columns
        self.tails = tails
        self.base = flow.base
        self._snapping = {node for node, column in enumerate(columns.columns) if column.snaps and not column.softmax}
        self._reread = {
            node for node, column in enumerate(columns.columns) if not (column.reads_points or column.softmax)
        }
        # Children that were trained on noise across a cell go on reading it.
        self._rounding = {node for node in self._snapping if not columns.columns[node].noisy}
        self._has_kernels = bool(fusable_parts(flow))
        if self._snapping or self._reread:
            flow.centres = self._centres

    @cached_property
    def edges(self) -> Edges:
        """The pairs of nodes between which evidence can pass."""
        return [(parent, child) for child, parents in enumerate(self.flow.wiring.parents) for parent in parents]

    def _mapped(self, x: Tensor, nodes: set[int], function: Callable[[Column, Floats], Floats]) -> Tensor:
        """Apply a function of a column and its points to some nodes. Columns work in float64, on the CPU."""
        if not nodes:
            return x
        mapped = x.detach().cpu().numpy().copy()
        for node in nodes:
            mapped[:, node] = function(self.columns.columns[node], mapped[:, node].astype(float))
        return torch.from_numpy(mapped).to(x.device)

    def read(self, x: Tensor) -> Tensor:
        """Return the values as children read them."""
        return self._mapped(x, self._reread, lambda column, points: column.read(points))

    def _centres(self, x: Tensor) -> Tensor:
        return self.read(self._mapped(x, self._rounding, _recorded))

    def with_cells(self, x: Tensor, closed: bool = False) -> Batch:
        """Return rows with the cells that their points lie in."""
        low, high = x.cpu().numpy()[None].repeat(2, axis=0)
        for node in self._snapping:
            column = self.columns.columns[node]
            _, low[:, node], high[:, node], _ = column.encode(column.decode(low[:, node].astype(float)), closed=closed)
        wide = low < high
        low, high = (torch.from_numpy(np.where(wide, end, x.cpu().numpy())).to(x.device) for end in (low, high))
        return Batch(x, None, low, high)

    def _readings(self, batch: Batch) -> Tensor | None:
        """None lets the flow read the values themselves, which is quicker."""
        if batch.readings is not None or (batch.low is None and self.flow.centres is None):
            return batch.readings
        return self.read(batch.values)

    def noise(self, x: Tensor, readings: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the noise and log-slope at each node's point, given its parents' readings."""
        if self.tails is None or self.flow.training:  # no training row lies past an end
            return self.flow(x, readings)
        return self.tails.continued(partial(self.flow, context=x if readings is None else readings), x)

    def _both_ends(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the rows at their cells' lower ends and then at the upper, with the readings for those."""
        readings = self.read(batch.values) if batch.readings is None else batch.readings
        return torch.cat(batch.bounds()).nan_to_num_(0.0, 0.0, 0.0), torch.cat([readings, readings])

    def _cell_terms(self, y: Tensor, log_diag: Tensor, batch: Batch) -> cells.CellTerms:
        on_kernel = self._has_kernels and not y.is_cuda and y.dtype == torch.float32
        return (fused if on_kernel else cells).cell_terms(y, log_diag, *batch.bounds(), self.base.DEGREES)

    def terms(self, batch: Batch) -> Tensor:
        """Return each cell's log-probability or, if it is a point, its log-density. Every value must be known."""
        if batch.low is None:
            return self.base.log_prob(*self.noise(batch.values, self._readings(batch)))
        y, log_diag = self.noise(*self._both_ends(batch))
        terms, by_y, by_log_diag = self._cell_terms(y.detach(), log_diag.detach(), batch)
        if not y.requires_grad:
            return terms
        # This adds nothing but the terms' slopes, for autograd.
        change = by_y.view_as(y) * (y - y.detach()) + by_log_diag.view_as(y) * (log_diag - log_diag.detach())
        return terms + change.view_as(by_y).sum(0)

    def terms_vjp(self, batch: Batch) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]] | None:
        """Return the same and their pullback, if the flow has one."""
        if batch.low is None:
            return self.flow.log_prob_vjp(batch.values, self._readings(batch))
        found = self.flow.vjp(*self._both_ends(batch))
        if found is None:
            return None
        y, log_diag, pullback = found
        terms, by_y, by_log_diag = self._cell_terms(y, log_diag, batch)
        return terms, lambda by_terms: pullback((by_y * by_terms).view_as(y), (by_log_diag * by_terms).view_as(y))

    def noise_within(self, batch: Batch, noise: Tensor) -> Tensor:
        """Return noise that gives each cell. Where many would, it is that of the same quantile as `noise`."""
        ends = torch.cat(batch.bounds())
        low, high = torch.where(ends.isinf(), ends, self.noise(*self._both_ends(batch))[0]).chunk(2)
        wide = torch.lt(*batch.bounds())
        return low.masked_scatter(wide, cells.truncated(noise[wide], low[wide], high[wide], self.base.DEGREES))

    @torch.no_grad()
    def draw(self, evidence: Batch, noise: Tensor) -> Tensor:
        """Fill each unknown cell from its noise, within its bounds and given its parents."""
        unknown = evidence.values.isnan()
        if self.flow.centres is not None or (evidence.low is not None and self._bounded(evidence).any()):
            return self._draw_in_turn(evidence, noise)
        x = self.flow.complete(evidence.values, noise)
        if self.tails is not None:
            rows = (self.tails.outside(x) & unknown).any(1)
            if rows.any():
                x[rows] = self._draw_in_turn(evidence[rows], noise[rows])
        return x

    def _bounded(self, evidence: Batch) -> Tensor:
        low, high = evidence.bounds()
        return evidence.values.isnan() & (low.isfinite() | high.isfinite())

    def _draw_in_turn(self, evidence: Batch, noise: Tensor) -> Tensor:
        unknown = evidence.values.isnan()
        wanted = unknown.any(0).tolist()
        bounded = None if evidence.low is None else self._bounded(evidence)
        x = evidence.values.nan_to_num(0.0)
        readings = self.read(x).clone()
        for generation, nodes in enumerate(map(list, self.flow.wiring.generations)):
            if not any(wanted[node] for node in nodes):
                continue
            y = noise
            has_bounds = bounded is not None and bool(bounded[:, nodes].any())
            if bounded is not None and has_bounds:
                y = torch.where(bounded, self.noise_within(replace(evidence, readings=readings), noise), noise)
            points = self._solve(generation, x, y, readings, unknown)
            if has_bounds:
                low, high = (end[:, nodes] for end in evidence.bounds())
                margin = ((high - low) / 4).clamp(max=BORDER_MARGIN)
                points = points.clamp(low + margin, high - margin)
            self._record(nodes, points, x, readings, unknown)
        return x

    def _solve(self, generation: int, x: Tensor, y: Tensor, readings: Tensor, unknown: Tensor) -> Tensor:
        points = self.flow.solve(generation, x, y, readings)
        if self.tails is None:
            return points
        nodes = list(self.flow.wiring.generations[generation])
        outside = ~((points >= self.tails.first[nodes]) & (points <= self.tails.last[nodes])) & unknown[:, nodes]
        rows = outside.any(1)
        if rows.any():
            trial = x[rows]
            trial[:, nodes] = points[rows]
            stray = torch.zeros_like(trial, dtype=torch.bool)
            stray[:, nodes] = outside[rows]
            on_line, _ = self.tails.on_line(partial(self.flow, context=readings[rows]), trial, y[rows], stray)
            points[rows] = on_line[:, nodes]
        return points

    def _record(self, nodes: list[int], points: Tensor, x: Tensor, readings: Tensor, unknown: Tensor) -> None:
        """Write a generation's draws to x as they would be recorded, and to `readings` as children read those."""
        read = points
        if self._rounding.union(self._reread).intersection(nodes):
            lines = points.T.cpu().double().numpy().copy()
            values = lines.copy()
            for k, node in enumerate(nodes):
                column = self.columns.columns[node]
                if node in self._rounding:
                    lines[k] = _recorded(column, lines[k]).astype(np.float32)
                values[k] = column.read(lines[k]) if node in self._reread else lines[k]
            points, read = (torch.from_numpy(array).to(x).T for array in (lines, values))
        x[:, nodes] = torch.where(unknown[:, nodes], points, x[:, nodes])
        readings[:, nodes] = torch.where(unknown[:, nodes], read, readings[:, nodes])

    def log_weights(self, evidence: Batch, x: Tensor) -> Tensor:
        """Return the log-probability of each cell of the evidence, times its weight, given its parents in x."""
        weights = evidence.evidence_weights()
        terms = self.terms(Batch(x, None, evidence.low, evidence.high))
        return torch.where(weights > 0, weights * terms, 0.0).nan_to_num(-1e30)

    def weighted_draw(self, evidence: Batch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `draw` does, and its `log_weights`."""
        x = self.draw(evidence, noise)
        return x, self.log_weights(evidence, x)
