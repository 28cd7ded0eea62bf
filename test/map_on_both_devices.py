"""The last step of `make gpu-on-host`: a real sequence, through gsplat and through Numba."""

import os
import sys
from pathlib import Path

import magic_moments_ros.core  # noqa: F401  isort: skip  It must load before torch does.

import gsplat_on_host

from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.io import open_recording
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.settings import InputSettings, MapperSettings

SEQUENCE = "rgbd/tum_fr1_xyz"
TOLERANCE = 0.3  # dB
# The host runs one thread of a kernel at a time.
_DOWNSCALE, _STEPS = 8, 6


def mapped(frames, device, **settings):
    mapper = Mapper(MapperSettings(**settings), device)
    for frame in frames:
        mapper.add_frame(frame)
    while mapper.steps_owed:
        mapper.refine()
    return mapper


def held_out_psnr(data, device):
    frames = list(open_recording(data / SEQUENCE, InputSettings(downscale=_DOWNSCALE)).frames())
    kept = [frame for index, frame in enumerate(frames) if index % 8 != 4]
    gaussians = mapped(kept, device, steps_per_frame=_STEPS).snapshot().gaussians
    assert gaussians.device.type == device
    assert gaussians.rows.isfinite().all()
    assert gaussians.statistics.isfinite().all()
    return mean_psnr(gaussians, frames[4::8])


def main():
    if obstacle := gsplat_on_host.obstacle():
        return f"gsplat cannot run on the host: {obstacle}"
    if not (data := os.environ.get("MAGIC_MOMENTS_DATA")):
        return f"set MAGIC_MOMENTS_DATA to a folder that holds {SEQUENCE}"
    print(f"Held-out PSNR through Numba (dB): {(numba := held_out_psnr(Path(data), 'cpu')):.2f}")
    with gsplat_on_host.installed(), gsplat_on_host.no_numba():
        print(
            f"Held-out PSNR through gsplat (dB): {(ours := held_out_psnr(Path(data), 'cuda')):.2f}"
        )
    return int(abs(ours - numba) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
