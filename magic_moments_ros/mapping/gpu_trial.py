"""The child process of `core.cuda.trial`: it maps and renders a tiny scene on both devices."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from magic_moments_ros.core import Camera, Gaussians, choose_device, render  # isort: skip

import numpy as np
import torch

from magic_moments_ros.core.cuda.trial import TRY_AGAIN
from magic_moments_ros.core.frame import Frame
from magic_moments_ros.core.poses import pose_from
from magic_moments_ros.errors import DeviceError
from magic_moments_ros.mapping.mapper import Mapper
from magic_moments_ros.settings import MapperSettings

_CAMERA = Camera(40, 40, 23.5, 17.5, 48, 36)
_PATIENCE = 600  # s, once gsplat is built; the CPU's kernels may have to compile
# The mean difference of two images, as a share of the CPU's mean. Training magnifies rounding,
# and on the CPU it skips faint rims, so two maps differ by more than two renders of one.
_RENDERS_AGREE, _MAPS_AGREE = 0.005, 0.05


def _frames() -> Iterator[Frame]:
    """A camera slides past a patterned wall that leans away from it."""
    v, u = np.mgrid[: _CAMERA.height, : _CAMERA.width]
    x, y = (u - _CAMERA.cx) / _CAMERA.fx, (v - _CAMERA.cy) / _CAMERA.fy
    depth = 2 / (1 + y / 2)
    for shift in (0.0, 0.2, 0.4):
        across, down = x * depth + shift, y * depth
        color = 128 + 100 * np.sin(np.dstack([11 * across, 13 * down, 7 * (across + down)]))
        camera = _CAMERA.at(pose_from((shift, 0, 0), (0, 0, 0, 1)))
        yield Frame(camera, color.astype(np.uint8), depth.astype(np.float32))


def _map_on(device: str) -> Gaussians:
    mapper = Mapper(MapperSettings(steps_per_frame=8), device)
    for frame in _frames():
        mapper.add_frame(frame)
    while mapper.steps_owed:
        mapper.refine()
    return mapper.snapshot().gaussians


def _differences() -> Iterator[str]:
    on_gpu, on_cpu = _map_on("cuda"), _map_on("cpu")
    expected = render(on_cpu, _CAMERA).arrays()
    for what, gaussians, names, tolerance in (
        ("render of the same map", on_cpu.to("cuda"), tuple(expected), _RENDERS_AGREE),
        ("own map", on_gpu, ("color", "depth", "coverage"), _MAPS_AGREE),
    ):
        actual = render(gaussians, _CAMERA).arrays()
        for name in names:
            share = np.abs(actual[name] - expected[name]).mean() / expected[name].mean()
            if not share < tolerance:
                yield f"in its {what}, {name} differs from the CPU's by {share:.1%}"


def _end(status: int, reason: object) -> None:
    """At once, since a GPU that hangs would hold up Python's own exit."""
    print(reason, file=sys.__stdout__, flush=True)
    os._exit(status)


def main() -> None:
    """Standard output gets the reason for a failure, and nothing else."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            choose_device("cuda")
            threading.Timer(_PATIENCE, _end, (1, f"it gave no result in {_PATIENCE} s")).start()
            difference = next(_differences(), "")
        _end(bool(difference), difference)
    except (DeviceError, torch.OutOfMemoryError) as error:
        _end(TRY_AGAIN, error)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        _end(TRY_AGAIN if "out of memory" in reason or "busy" in reason else 1, reason)
