"""`make gpu-check`: the CUDA back end against the reference, on a real sequence, and timed."""

import os
import sys
import time

import numpy as np
import pytest
import torch

from benchmarks import ct
from benchmarks.common import (
    VGA,
    data_folder,
    heading,
    map_of,
    milliseconds,
    row,
    split_sequence,
    views_along,
)
from magic_moments_ros.core import choose_device, render
from magic_moments_ros.core.cuda.trial import require_sound_gpu
from magic_moments_ros.core.poses import inverse
from magic_moments_ros.errors import DeviceError
from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.planning import score_views
from magic_moments_ros.sim import generate_flat, walk_frames

SEQUENCE, LEAST_PSNR = "tum_fr1_xyz", 21.5
TESTS = "backends", "moments", "cuda_path"


def map_real_sequence(devices):
    """The PSNR on the first device."""
    mapped, held_out = split_sequence(SEQUENCE)
    heading(SEQUENCE, "Device", "Held-out PSNR (dB)", "Mapping (s)")
    results = []
    for device in devices:
        map_of(mapped[:1], device)
        started = time.perf_counter()
        gaussians = map_of(mapped, device).gaussians
        seconds = time.perf_counter() - started
        results.append(mean_psnr(gaussians, held_out))
        row(gaussians.device, f"{results[-1]:.2f}", f"{seconds:.1f}")
    return results[0]


def _plain_gsplat(gaussians, frame):
    """A training step and a render, as gsplat's own examples write them."""
    from gsplat import rasterization

    parts = gaussians.means, gaussians.wxyz, gaussians.scales.log(), gaussians.opacities.logit()
    means, wxyz, scales, opacities, colors = (
        torch.nn.Parameter(part.clone()) for part in (*parts, gaussians.colors)
    )
    optimizer = torch.optim.Adam([means, wxyz, scales, opacities, colors], lr=1e-4)
    K, view = (means.new_tensor(m)[None] for m in (VGA.K, inverse(frame.camera.T_world_camera)))
    color, depth = (means.new_tensor(image) for image in (frame.color / 255, frame.depth))

    def draw(view=view):
        shapes = means, wxyz, scales.exp(), opacities.sigmoid()
        return rasterization(*shapes, colors, view, K, *VGA.size, render_mode="RGB+ED")[0][0]

    def step():
        optimizer.zero_grad()
        image = draw()
        ((image[..., :3] - color).abs().mean() + (image[..., 3] - depth).abs().mean()).backward()
        optimizer.step()

    return step, torch.no_grad()(draw)


def time_against_gsplat(device):
    frames = list(walk_frames(generate_flat(rooms=4), 120, camera=VGA))
    splat_map = map_of(frames, device, steps_per_frame=8, max_gaussians=400_000)
    gaussians, candidates = splat_map.gaussians, views_along(splat_map, 1000)
    step, draw = _plain_gsplat(gaussians, frames[3])
    views = gaussians.rows.new_tensor(inverse(np.array(candidates)))[:, None]
    pairs = {
        "Variance frame (aim: under 1 ms)": (lambda: render(gaussians, frames[3].camera), draw),
        "Training step (aim: 2x)": (Mapper(device=device, start=splat_map).refine, step),
        "1,000 scores (aim: 10x)": (
            lambda: score_views(gaussians, VGA, candidates),
            lambda: [draw(view).sum() for view in views],
        ),
    }
    title = f"{len(gaussians) // 1000}k Gaussians at 640x480"
    heading(title, "Job", "Ours (ms)", "Plain gsplat (ms)", "Ratio")
    for name, pair in pairs.items():
        ours, theirs = milliseconds(*pair, rounds=7)
        row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


def failed_trial():
    """The reason, if it fails. The checks after it still run, since they tell more."""
    try:
        require_sound_gpu(afresh=True)
    except DeviceError as error:
        return str(error)
    return None


def main():
    if data_folder() is None:
        return f"set MAGIC_MOMENTS_DATA to a folder that holds rgbd/{SEQUENCE}"
    if torch.cuda.is_available():
        os.environ.setdefault(
            "TORCH_CUDA_ARCH_LIST", "{}.{}".format(*torch.cuda.get_device_capability())
        )
    try:
        choose_device("cuda")
    except DeviceError as error:
        return f"gpu-check cannot run: {error}"
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    distrust = failed_trial()
    print(distrust or "The GPU has passed its trial", flush=True)
    failed = pytest.main(["-q", *(f"test/test_{name}.py" for name in TESTS), "-k", "gpu"])
    reached = map_real_sequence(["cuda", "cpu"])
    time_against_gsplat("cuda")
    if complaint := ct.gpu_check(torch.device("cuda")):
        return complaint
    if distrust:
        return distrust
    if failed:
        return "the CUDA back end disagrees with the reference"
    return f"the PSNR is below {LEAST_PSNR} dB" if reached < LEAST_PSNR else 0


if __name__ == "__main__":
    sys.exit(main())
