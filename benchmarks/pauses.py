"""The longest wait for a variance image while a large map is saved, loaded or handed over."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from magic_moments_ros.srv import LoadMap, RenderVariance, SaveMap
from sensor_msgs.msg import Image

from benchmarks.common import VGA, heading, row, scene
from magic_moments_ros.io import save_map
from magic_moments_ros.io.message_writer import write_bag
from magic_moments_ros.nodes.harness import Harness, keep_traffic_private
from magic_moments_ros.sim import generate_flat, walk_frames

ROOMS, FRAMES, RATE = 6, 300, 10
_QUIET, _HANDOVERS = 5, 25  # s
_ROUNDS = 3


def _pauses(folder, executables, jobs):
    """For each job, its duration and the longest gap between the images around it."""
    with Harness() as ros:
        saved = folder / "map.ply"
        for executable in executables:
            ros.start(executable, subprocess.DEVNULL, initial_map=saved, autosave_period=0)
        ros.wait_for(lambda: ros.call(RenderVariance, "uncertainty/render_variance").success, "it")
        arrivals = ros.collect(Image, "uncertainty/depth_variance", keep=lambda _: time.monotonic())
        ros.start("player", subprocess.DEVNULL, bag=folder / "bag", loop=True)
        ros.wait_for(lambda: len(arrivals) > RATE, "variance images")
        for name, job in jobs.items():
            first, started = len(arrivals) - 1, time.monotonic()
            job(ros)
            seconds, last = time.monotonic() - started, len(arrivals)
            ros.wait_for(lambda n=last: len(arrivals) > n + 2, "more images")
            row(name, f"{seconds:.1f}", f"{np.diff(arrivals[first:]).max():.2f}")


def _calls(kind, service, **fields):
    def job(ros):
        for _ in range(_ROUNDS):
            assert ros.call(kind, service, **fields).success

    return job


def pauses():
    keep_traffic_private()
    splat_map = scene(ROOMS, VGA.width)[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved = save_map(splat_map, folder / "map.ply")
        flat = generate_flat(seed=11, rooms=ROOMS)
        write_bag(folder / "bag", walk_frames(flat, FRAMES, RATE, VGA))
        title = f"{len(splat_map.gaussians) // 1000}k Gaussians, frames {1 / RATE:g} s apart"
        heading(title, "Besides mapping", "For (s)", "Longest gap (s)")
        together = {
            "Nothing": lambda _: time.sleep(_QUIET),
            "`save_map`": _calls(SaveMap, "mapper/save_map", path=str(folder / "copy.ply")),
            "`load_map`": _calls(LoadMap, "mapper/load_map", path=str(saved)),
        }
        _pauses(folder, ["active_mapping"], together)
        apart = {"Snapshots from another process": lambda _: time.sleep(_HANDOVERS)}
        _pauses(folder, ["mapper", "uncertainty"], apart)
