"""Power sums from gsplat's projection and blending: each power of a value is one more channel."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from magic_moments_ros.core.camera import Camera
from magic_moments_ros.core.cuda import build, memory
from magic_moments_ros.core.doubts import doubts_along
from magic_moments_ros.core.formulas import sight_line
from magic_moments_ros.core.gaussians import COLOR, MEAN, OPACITY, ROW_WIDTH, SCALE, WXYZ
from magic_moments_ros.core.harmonics import colors_from, unpack
from magic_moments_ros.core.poses import inverse
from magic_moments_ros.core.specification import (
    EXACT,
    MIN_ALPHA,
    NEAR_PLANE,
    Gradients,
    Precision,
    Scene,
)

_TILE = 16  # px
_MAX_PAIRS = 20_000_000  # Gaussians times cameras in one call; more would be no faster
_PAIR_BYTES = 1500  # that a Gaussian in view of a camera takes, at the peak of shading
_MEMORY_SHARE = 0.5  # of what is free; the trainer needs the rest


def _upload(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.tensor(array, dtype=like.dtype).to(like.device, non_blocking=True)


def _shade(
    scene: Scene, ids: Tensor, eyes: Tensor, depths: Tensor, probes: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The opacities, colours and extras of these Gaussians, each seen from its own eye."""
    rows = scene.rows[ids]
    colors, extras = rows[:, COLOR], [rows[:, :0]]
    if scene.tints is not None:
        colors = colors_from(eyes, rows[:, MEAN], colors, unpack(scene.tints[:, ids])).clamp_min(0)
    if scene.mix is not None:
        sight = sight_line(rows[:, MEAN].unbind(1), eyes.unbind(1))
        records, lines = (None if t is None else t[ids] for t in (scene.records, scene.residuals))
        extras.append(doubts_along(sight, colors, depths, records, lines) @ scene.mix.T)
    if scene.extras is not None:
        extras.append(scene.extras[ids].detach())
    # A probe is the gradient image of a channel in which every Gaussian holds 0.
    return rows[:, OPACITY].contiguous(), colors, pad(torch.cat(extras, dim=1), (0, probes))


def _project_nothing(means: Tensor, *_: object, **__: object) -> tuple[Tensor, ...]:
    """gsplat's host code divides by the number of Gaussians, and 0 would kill the process."""
    ids, none = means.new_zeros(0, dtype=torch.int64), means.new_zeros(0)
    return ids, ids, ids, none, none, none, none, none


def _drawn(centres: Tensor, conics: Tensor, opacities: Tensor) -> Tensor:
    """[M, 1]. NaN passes each of gsplat's own tests, and would then be drawn as opaque."""
    finite = torch.cat([centres, conics], dim=1).isfinite().all(dim=1)
    return (finite & (conics[:, 0] > 0) & (opacities >= MIN_ALPHA))[:, None]


class _Blend:
    """One packed call for one camera at many poses: only pairs in view take memory."""

    def __init__(
        self,
        scene: Scene,
        camera: Camera,
        poses: np.ndarray,
        layout: tuple[int, int],
        dilation: float,
    ) -> None:
        gsplat, rows, (order, probes) = build.load_gsplat(), scene.rows, layout
        width, height = camera.size
        Ks = np.tile(camera.K, (len(poses), 1, 1))
        Ks[:, :2, 2] += 0.5  # gsplat's pixel centres
        self.parts = [rows[:, part].clone() for part in (MEAN, SCALE, WXYZ)]
        means, scales, wxyz = (part.requires_grad_(torch.is_grad_enabled()) for part in self.parts)
        project = gsplat.fully_fused_projection if len(rows) else _project_nothing
        self.ids: Tensor
        _, camera_ids, self.ids, radii, centres, depths, conics, _ = project(
            means,
            None,
            wxyz,
            scales,
            _upload(inverse(poses), rows),
            _upload(Ks, rows),
            width,
            height,
            eps2d=dilation,
            near_plane=NEAR_PLANE,
            packed=True,
            opacities=rows[:, OPACITY],
        )
        eyes = _upload(poses[:, :3, 3], rows)[camera_ids]
        in_view = _shade(scene, self.ids, eyes, depths, probes)
        self.parts += [part.requires_grad_(torch.is_grad_enabled()) for part in in_view]
        opacities, colors, extras = in_view
        values = torch.cat([colors, depths[:, None]], dim=1)
        features = torch.cat([*(values**power for power in range(1, order + 1)), extras], dim=1)
        self.channels = features.shape[1]
        if not len(self.ids):
            self.sums = rows.new_zeros(len(poses), 1 + self.channels, height, width)
            return

        self.drawn = _drawn(centres, conics, opacities)
        tiles = -(-width // _TILE), -(-height // _TILE)
        _, keys, entries = gsplat.isect_tiles(
            centres,
            radii * self.drawn,
            depths,
            _TILE,
            *tiles,
            packed=True,
            n_images=len(poses),
            image_ids=camera_ids,
            gaussian_ids=self.ids,
        )
        offsets = gsplat.isect_offset_encode(keys, len(poses), *tiles)
        features = features if self.channels else depths[:, None]  # gsplat wants one at least
        images, coverage = gsplat.rasterize_to_pixels(
            centres,
            conics,
            features,
            opacities,
            width,
            height,
            _TILE,
            offsets,
            entries,
            packed=True,
        )
        self.sums = torch.cat([coverage, images[..., : self.channels]], dim=3).permute(0, 3, 1, 2)


class CudaRasterization:
    def __init__(self, scene: Scene, camera: Camera, order: int, probes: int, dilation: float):
        # Autograd must record even in a caller's inference mode, whose tensors it cannot save.
        with torch.inference_mode(False), torch.enable_grad():
            mix = None if scene.mix is None else scene.mix.clone()
            scene, poses = scene._replace(rows=scene.rows.detach(), mix=mix), camera.T_world_camera
            self._blend = _Blend(scene, camera, poses[None], (order, probes), dilation)
        self.ids = self._blend.ids
        self.sums = self._blend.sums.detach()[0, : 1 + self._blend.channels - probes]

    def canvas(self) -> Tensor:
        return self.sums.new_empty(self._blend.sums.shape[1:])

    def backward(self, d_sums: Tensor) -> Gradients:
        blend, ids = self._blend, self.ids
        if not len(ids):
            widths = ROW_WIDTH, max(ROW_WIDTH, blend.parts[-1].shape[1])
            return Gradients(ids, *(d_sums.new_zeros(0, width) for width in widths))
        d_means, d_scales, d_wxyz, d_opacities, d_colors, d_extras = torch.autograd.grad(
            blend.sums, blend.parts, d_sums[None], retain_graph=True, materialize_grads=True
        )
        parts = [d_means[ids], d_scales[ids], d_wxyz[ids], d_opacities[:, None], d_colors]
        tables = torch.cat(parts, dim=1).where(blend.drawn, 0), d_extras
        return Gradients(ids, *(pad(t, (0, max(0, ROW_WIDTH - t.shape[1]))) for t in tables))


def rasterize(
    scene: Scene, camera: Camera, order: int, probes: int = 0, precision: Precision = EXACT
) -> CudaRasterization:
    return CudaRasterization(scene, camera, order, probes, precision.dilation)


@torch.no_grad()
def rasterize_views(
    scene: Scene, camera: Camera, poses: np.ndarray, order: int, precision: Precision
) -> Tensor:
    def sums_of(group: np.ndarray) -> Tensor:
        return _Blend(scene, camera, group, (order, 0), precision.dilation).sums

    step, sums = _views_at_once(scene.rows) if len(poses) > 1 else 1, []
    while len(poses):
        try:
            group = poses[:step]
            sums.append(
                sums_of(group) if len(group) > 1 else memory.with_retries(partial(sums_of, group))
            )
            poses = poses[step:]
        except torch.OutOfMemoryError:
            if len(group) == 1:
                raise
            step = len(group) // 2
    return torch.cat(sums) if len(sums) > 1 else sums[0]


def _views_at_once(rows: Tensor) -> int:
    """So many fit in the free memory even if each sees the whole map."""
    pairs = min(_MAX_PAIRS, int(_MEMORY_SHARE * memory.free_bytes(rows.device)) // _PAIR_BYTES)
    return max(1, pairs // max(1, len(rows)))


def sample_views(scene: Scene, camera: Camera, poses: np.ndarray, precision: Precision) -> Tensor:
    return rasterize_views(scene, camera, poses, 0, precision)
