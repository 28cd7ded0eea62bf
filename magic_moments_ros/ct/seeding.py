"""The first Gaussians: FDK is cleared of streaks, and seeds go where that sketch has edges."""

import itertools

import numpy as np
import torch
from torch import Tensor

from magic_moments_ros.core.gaussians import MEAN, ROW_WIDTH, SCALE, WXYZ
from magic_moments_ros.ct.classical import sart
from magic_moments_ros.ct.placement import resample
from magic_moments_ros.ct.recipe import TUNED_VIEWS, Problem
from magic_moments_ros.ct.specification import DENSITY

_MOST_IN_A_VOXEL = 1.5
_THIN = 16  # layers; in fewer, SART is slow for each voxel, and so gets a coarser grid
_THIN_SIDE = 128
_FAINTEST_SEED = 0.02  # of the least density
_JITTER = 0.3  # voxels
_FLAT_HEIGHT = 30.0  # voxels; in a flat grid, Gaussians are columns


def _blurred(volume: np.ndarray, side: float) -> np.ndarray:
    """By (side, 1 - 2 side, side) along each axis."""
    volume = volume.copy()
    for axis in range(3):
        layers = np.moveaxis(volume, axis, 0)
        flow = np.diff(layers, axis=0) * np.float32(side)
        layers[:-1] += flow
        layers[1:] -= flow
    return volume


def sketch(problem: Problem, smoothing: float) -> np.ndarray:
    """A few sweeps of SART with total variation, from FDK."""
    recipe, grid, views = problem.recipe, problem.grid, len(problem.angles)
    if grid.shape[2] < _THIN and max(grid.shape) > _THIN_SIDE:
        return resample(sketch(problem.resized(_THIN_SIDE), smoothing), grid.shape)
    side, smoothing = float(grid.size[:2].max()), smoothing * problem.thinness**0.5
    breadth = problem.breadth
    sweeps = sart(
        problem.scanner,
        problem.angles,
        problem.projections,
        recipe.sketch_relaxation * min(1, TUNED_VIEWS / views) ** 0.5,
        recipe.sketch_variation * smoothing * problem.grain / breadth,
        problem.start,
        shortest=side,
    )
    count = max(2, round(recipe.sketch_views * problem.patience * max(breadth, 1) / views))
    volume = _blurred(next(itertools.islice(sweeps, count - 1, None)), recipe.sketch_blur)
    # Noise that cannot go negative leaves a haze in the air.
    haze = min(recipe.haze * problem.grain, 0.02 * problem.top)
    return volume**3 / (volume**2 + haze**2)


def _curve(shape: tuple[int, ...]) -> np.ndarray:
    """The flat indices of a grid in Morton's order, which keeps neighbours together."""
    numbers = np.arange(max(shape))
    spaced = np.sum([(numbers >> bit & 1) << 3 * bit for bit in range(max(shape).bit_length())], 0)
    x, y, z = np.ix_(*(spaced[:side] << axis for axis, side in enumerate(shape)))
    return np.argsort((x + y + z).ravel())


def _slopes(volume: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    slopes = np.zeros((3, *volume.shape), np.float32)
    for axis in np.flatnonzero(np.array(volume.shape) > 1):
        slopes[axis] = np.gradient(volume, spacing[axis], axis=axis)
    return slopes


def seed(problem: Problem, volume: np.ndarray, count: int, rng: np.random.Generator) -> Tensor:
    """At most `count` rows, evenly spread by the edges' strength, and flattened along edges."""
    recipe, grid = problem.recipe, problem.grid
    least = min(recipe.least_density * problem.grain, 0.04 * problem.top)
    presence = volume**2 / (volume**2 + least**2)
    slopes = _slopes(volume, grid.spacing)
    edges = np.sqrt(np.einsum("i...,i...", slopes, slopes))
    edges /= np.average(edges, weights=presence) + 1e-30
    crowding = presence * (recipe.flat_share + edges**recipe.edge_power)
    count = min(count, volume.size)
    air = min(recipe.air_crowding, 0.3 * count / volume.size)
    for _ in range(3):
        crowding = np.clip(crowding * (count / crowding.sum()), air, _MOST_IN_A_VOXEL)

    curve = _curve(grid.shape)
    totals = np.cumsum(crowding.ravel()[curve], dtype=float)
    count = min(count, round(totals[-1]))
    chosen = np.searchsorted(totals, (np.arange(count) + rng.random()) * totals[-1] / count)
    at = np.unravel_index(curve[chosen], grid.shape)
    nearby = _blurred(crowding, 1 / 3)[at]
    apart = np.maximum(nearby ** (-1 / 3), (nearby * grid.shape[2]) ** -0.5)
    apart = nearby**-0.5 if grid.flat else apart
    thinning = np.exp(recipe.flattening * edges[at] / (1 + edges[at]))

    # The least turn that takes x to the edge's normal.
    x, y, z = slopes[:, at[0], at[1], at[2]] * np.where(slopes[0][at] < 0, -1, 1)
    turns = np.array([np.sqrt(x * x + y * y + z * z) + x + 1e-30, 0 * x, -z, y], float)
    jitter = rng.uniform(-_JITTER, _JITTER, (count, 3)) * [1, 1, not grid.flat]
    rows = np.zeros((count, ROW_WIDTH), np.float32)
    rows[:, MEAN] = grid.first + (np.transpose(at) + jitter) * grid.spacing
    rows[:, SCALE] = (recipe.seed_size * grid.voxel * apart * thinning ** [[-1], [0.5], [0.5]]).T
    rows[:, WXYZ] = (turns / np.linalg.norm(turns, axis=0)).T
    overlap = (2.5 * recipe.seed_size) ** (2 if grid.flat else 3)
    rows[:, DENSITY] = (volume[at] + _FAINTEST_SEED * least) / overlap
    if grid.flat:
        rows[:, SCALE.stop - 1] = _FLAT_HEIGHT * grid.spacing[2]
    return torch.from_numpy(rows)
