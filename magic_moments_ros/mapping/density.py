"""Splitting, pruning and coarsening."""

import torch
from torch import Tensor

from magic_moments_ros.core import Gaussians
from magic_moments_ros.core.adam import fresh_state
from magic_moments_ros.core.gaussians import OBSERVED_WEIGHT, OPACITY, SCALE
from magic_moments_ros.core.residuals import from_lines, into_lines, usual_residuals
from magic_moments_ros.core.splitting import halves
from magic_moments_ros.mapping.seeding import round_gaussians
from magic_moments_ros.mapping.table import BIRTH, Columns, GaussianTable

_MIN_OPACITY = 0.02
_SPLIT_SIZE = 2.5  # times the distance between the seeds that it came from
_SPLIT_FIT = 0.04  # the mean residual of colour


def prune(table: GaussianTable) -> None:
    """Remove what has faded away."""
    rows = table.columns.rows
    opacities = Gaussians(rows).opacities
    useful = (opacities >= _MIN_OPACITY) & rows.sum(dim=1).isfinite()
    table.remove((~useful & (opacities != 0)).nonzero()[:, 0])


def split(table: GaussianTable, room: int) -> None:
    """Halve, along its longest axis, each Gaussian that has grown large and still fits badly."""
    columns = table.columns
    large = columns.rows[:, SCALE].amax(dim=1) > _SPLIT_SIZE * columns.spacings[:, 0]
    ids = (large & (columns.rows[:, OPACITY] > 0)).nonzero()[:, 0]
    ids = ids[usual_residuals(from_lines(columns.residuals[ids]))[0] > _SPLIT_FIT][: max(0, room)]
    halve(table, ids)


def halve(table: GaussianTable, ids: Tensor, finer: float = 1.0) -> None:
    """The halves share what their parent has been seen by, and get `finer` times its spacing."""
    half = table.columns.take(ids)
    half.records[:, OBSERVED_WEIGHT] /= 2
    half.spacings.mul_(finer)
    slots = from_lines(half.residuals).clone()
    slots[:, 1] /= 2
    half.residuals[:] = into_lines(slots)
    half = half._replace(state=fresh_state(half.spacings[:, 0]))
    for rows in halves(half.rows):
        table.append(half._replace(rows=rows))
    table.remove(ids)  # last, in case there is no memory for the halves


def coarsen(columns: Columns, target: int, grain: float) -> tuple[Columns, float]:
    """Merge the Gaussians in each cell of the finest grid that leaves at most `target`.

    Returns them with the grid's cell size, which is at least `grain`.
    """
    gaussians = Gaussians(columns.rows)
    grain = max(grain, float(columns.spacings.median()) / 2)
    cells, counts = _cells(gaussians.means, grain)
    while len(counts) > target:
        grain *= max(1.05, (len(counts) / target) ** 0.5)
        cells, counts = _cells(gaussians.means, grain)

    weights = gaussians.opacities[:, None].clamp_min(1e-6)

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(len(counts), values.shape[1]).index_add_(0, cells, values)

    def average(values: Tensor) -> Tensor:
        return total(values * weights) / total(weights)

    ids = torch.arange(len(cells), device=cells.device)
    firsts = torch.empty_like(counts).scatter_reduce_(0, cells, ids, "amin", include_self=False)
    merged = counts > 1
    spacing = average(columns.spacings)[:, 0].clamp_min(grain)
    blends = round_gaussians(average(gaussians.means), spacing, average(gaussians.colors), 0)
    result = columns.take(firsts)
    result.rows[merged], result.state[merged] = blends.rows[merged], blends.state[merged]
    result.spacings[merged] = blends.spacings[merged]
    result.tints[:] = average(columns.tints)
    result.records[:, :BIRTH] = average(columns.records[:, :BIRTH])
    result.records[:, OBSERVED_WEIGHT] = total(columns.records)[:, OBSERVED_WEIGHT]
    return result, grain


def _cells(means: Tensor, size: float) -> tuple[Tensor, Tensor]:
    """Each point's cell, numbered from 0, and the number of points in each cell."""
    x, y, z = ((means / size).floor().long() % 2**21).unbind(1)
    _, cells, counts = torch.unique(x << 42 | y << 21 | z, return_inverse=True, return_counts=True)
    return cells, counts
