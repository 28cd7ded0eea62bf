import os
from pathlib import Path

import magic_moments_ros.core  # noqa: F401  isort: skip  It must load before torch does.

import gsplat_on_host
import pytest
import torch
from hypothesis import settings

from magic_moments_ros.core import Camera
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.settings import MapperSettings
from magic_moments_ros.sim import capture, generate_flat, walk

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if folder := os.environ.get("MAGIC_MOMENTS_DATA"):
        return Path(folder)
    return pytest.skip("MAGIC_MOMENTS_DATA does not name a folder of real recordings")


@pytest.fixture
def card():
    """The device `cuda`, on the host."""
    if obstacle := gsplat_on_host.obstacle():
        pytest.skip(f"gsplat cannot run on the host: {obstacle}")
    with gsplat_on_host.installed() as card:
        yield card


@pytest.fixture(params=["cpu", "on_host", "gpu"])
def device(request):
    return _device_of(request)


@pytest.fixture(params=["on_host", "gpu"])
def cuda(request):
    return _device_of(request)


def _device_of(request):
    """`make gpu-on-host` runs the cases named `on_host`, and `make gpu-check` those named `gpu`."""
    if request.param == "on_host":
        request.getfixturevalue("card")
    elif request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture
def ros(tmp_path, monkeypatch):
    """A client, in a private domain and its own namespace. Nodes save under `tmp_path`."""
    pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")
    from magic_moments_ros.nodes.harness import Harness, keep_traffic_private
    from magic_moments_ros.nodes.transport import use_large_segment

    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    keep_traffic_private()
    use_large_segment()
    with Harness("/robot") as harness:
        yield harness


@pytest.fixture(scope="session")
def flat():
    return generate_flat(seed=3, rooms=1)


@pytest.fixture(scope="session")
def frames(flat):
    """Twelve exact 96x72 frames at 10 Hz, turning through a third of the room."""
    camera = Camera(70, 71, 47.5, 35.0, 96, 72)
    poses = walk(flat, 36)[:12]
    return [capture(flat, camera.at(p), 100 * 10**9 + i * 10**8) for i, p in enumerate(poses)]


@pytest.fixture(scope="session")
def small_map(frames):
    mapper = Mapper(MapperSettings(), "cpu")
    mapper.world_frame = "map"
    for frame in frames:
        mapper.add_frame(frame)
    while mapper.steps_owed:
        mapper.refine()
    return mapper.snapshot()
