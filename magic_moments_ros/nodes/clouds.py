"""The map as point clouds that read as surfaces."""

from functools import cached_property

import numpy as np
import torch
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from magic_moments_ros.core import Gaussians
from magic_moments_ros.core.gaussians import rotate
from magic_moments_ros.core.harmonics import usual_colors
from magic_moments_ros.core.variance import own_color_variance
from magic_moments_ros.evaluation.pictures import COLOR_SIGMA_RANGE, variance_picture
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import as_sequence

_MIN_OPACITY = 0.2
_MOST_EACH = 32  # points from one Gaussian
_REACH = 1.5  # sigmas that they spread over
_GOLDEN_ANGLE = 2.399963
_LAYER = 0.1  # m
_HEADROOM = 0.3  # m above the highest camera, from where a ceiling is sought
_CELL = np.array([0.2, 0.2, 0.3])  # m
_HANGING = 0.6  # share of a ceiling's layer with nothing beneath; walls with doors have a fifth


class Surface:
    """Points spread evenly by area: small Gaussians share one, and a large one gives several."""

    def __init__(self, splat_map: SplatMap, most: int) -> None:
        gaussians = splat_map.gaussians
        ids, counts = _shares(gaussians, most)
        shown = gaussians.take(ids)
        owners = torch.repeat_interleave(counts)
        self._points = _spread(shown, owners, counts).numpy(force=True)
        self._colors = (usual_colors(shown) * 255).round().byte()[owners].numpy(force=True)
        self._variances = own_color_variance(shown)[owners].numpy(force=True)
        self._highest_camera = splat_map.path[:, 2, 3].max() if len(splat_map.path) else np.inf

    def cloud(self, header: Header) -> PointCloud2:
        return _message(header, self._points, self._colors, variance=self._variances)

    def cutaway(self, header: Header) -> PointCloud2:
        return _message(header, self._points[self._open], self._colors[self._open])

    def cutaway_variance(self, header: Header) -> PointCloud2:
        variances = self._variances[self._open]
        colors = self._colors[:0]
        if len(variances):
            colors = variance_picture(variances[None], COLOR_SIGMA_RANGE)[0]
        return _message(header, self._points[self._open], colors)

    @cached_property
    def _open(self) -> np.ndarray:
        """The points below the ceiling, which would hide the room from above."""
        heights = self._points[:, 2]
        high = heights > self._highest_camera + _HEADROOM
        if not high.any():
            return ~high
        layers, own = np.unique(heights[high] // _LAYER, return_inverse=True)
        hanging = np.bincount(own, _nothing_beneath(self._points)[high]) / np.bincount(own)
        ceiling = layers[hanging > _HANGING].min(initial=np.inf)
        return np.asarray(heights < (ceiling - 1) * _LAYER)


def _nothing_beneath(points: np.ndarray) -> np.ndarray:
    """Two cells down, past a ceiling's thickness. It tells even a partly seen one from walls."""
    cells = (points // _CELL).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    return np.isin(cells - 2, cells, invert=True)


def _shares(gaussians: Gaussians, most: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The Gaussians that get points, and how many each; `most` in all, at the most."""
    scales = gaussians.scales
    sound = (gaussians.opacities >= _MIN_OPACITY) & gaussians.rows.sum(dim=1).isfinite()
    areas = (scales * scales.roll(1, dims=1)).amax(dim=1).where(sound, 0).double()
    shares = (areas * (most / areas.sum().clamp_min(1e-30))).clamp_max(_MOST_EACH)
    totals = shares.cumsum(0).floor().long().clamp_max(most)
    counts = totals.diff(prepend=totals.new_zeros(1))
    ids = counts.nonzero()[:, 0]
    return ids, counts[ids]


def _spread(gaussians: Gaussians, owners: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """Each one's points lie on a sunflower's spiral from its centre, in its two widest axes."""
    ranks = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
    radii, angles = _REACH * (ranks / counts[owners]).sqrt(), _GOLDEN_ANGLE * (ranks + owners % 64)
    on_disc = radii[:, None] * torch.stack([angles.cos(), angles.sin()], dim=1)
    widths, axes = gaussians.scales.topk(2, dim=1)
    offsets = on_disc.new_zeros(len(owners), 3).scatter_(1, axes[owners], on_disc * widths[owners])
    return gaussians.means[owners] + rotate(gaussians.wxyz[owners], offsets)


def _message(
    header: Header, points: np.ndarray, colors: np.ndarray, **more: np.ndarray
) -> PointCloud2:
    red, green, blue = colors.astype(np.uint32).T
    packed = (red << 16 | green << 8 | blue).view(np.float32)
    table = np.column_stack([points, packed, *more.values()])
    return PointCloud2(
        header=header,
        height=1,
        width=len(table),
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(["x", "y", "z", "rgb", *more])
        ],
        point_step=4 * table.shape[1],
        row_step=table.nbytes,
        data=as_sequence(table.view(np.uint8)),
        is_dense=True,
    )
