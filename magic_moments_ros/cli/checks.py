"""The checks of `doctor` that need no ROS."""

import platform
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata, util
from pathlib import Path

from magic_moments_ros.cli.findings import REINSTALL, Finding, import_failure
from magic_moments_ros.errors import DeviceError

_MODULES = {
    "matplotlib": "matplotlib.figure",
    "opencv-python-headless": "cv2",
    "pillow": "PIL.Image",
    "scipy": "scipy.spatial",
    "simpleitk": "SimpleITK",
}
_NAMED = ("numba", "numpy", "torch")


def libraries() -> Iterator[Finding]:
    yield Finding("Python", "ok", f"{platform.python_version()} at {sys.executable}")
    # colcon installs a second record of this package, which lists no requirements.
    ours = next((d for d in metadata.distributions(name="magic_moments_ros") if d.requires), None)
    if ours is None:
        yield Finding("libraries", "problem", "pip has not installed them here", REINSTALL)
        return
    yield Finding("package", "ok", f"{ours.version} at {Path(__file__).parents[1]}")
    from packaging.requirements import Requirement

    sound = []
    for wanted in map(Requirement, ours.requires or ()):
        if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
            continue
        version = next((d.version for d in metadata.distributions(name=wanted.name)), "")
        if failure := import_failure(_MODULES.get(wanted.name, wanted.name)):
            fix = f"pip install --upgrade --force-reinstall --no-deps '{wanted}'"
            yield Finding(wanted.name, "problem", f"it does not import: {failure}", fix)
        elif version and not wanted.specifier.contains(version, prereleases=True):
            detail = f"it is {version}, and must be {wanted.specifier}"
            yield Finding(wanted.name, "problem", detail, f"pip install '{wanted}'")
        else:
            sound.append(f"{wanted.name} {version}" if wanted.name in _NAMED else "")
    named = ", ".join(filter(None, sound))
    yield Finding("libraries", "ok", f"{named} and {sound.count('')} more")


def device() -> Iterator[Finding]:
    from magic_moments_ros.core import Camera, Gaussians, choose_device, render  # noqa: I001
    from magic_moments_ros.core.cpu.simd import LANES
    from magic_moments_ros.core.cpu.threads import CORES

    import torch  # after the core, which sets how its threads wait

    yield _gsplat()
    chosen = choose_device()
    if chosen.type == "cuda":
        backend = f"gsplat on {torch.cuda.get_device_name(chosen)}"
    else:
        backend = f"Numba on {CORES} cores, {LANES} lanes wide"
    # One half-opaque Gaussian, 2 m ahead of the middle pixel.
    parts = [[0.0, 0, 2]], [[0.5] * 3], [[1.0, 0, 0, 0]], [0.5], [[1.0] * 3]
    gaussians = Gaussians.from_parts(*(torch.tensor(part) for part in parts)).to(chosen)
    view = render(gaussians, Camera(16, 16, 8, 8, 17, 17))
    coverage, depth = float(view.coverage[8, 8]), float(view.depth[8, 8])
    if abs(coverage - 0.5) < 0.02 and abs(depth - 2) < 0.02:
        yield Finding("device", "ok", f"{chosen.type}: {backend}; a test image is right")
    else:
        detail = f"{backend} gives coverage {coverage:g} and depth {depth:g}, not 0.5 and 2"
        yield Finding("device", "problem", detail, "use --device cpu, and report this")


def _gsplat() -> Finding:
    import torch

    from magic_moments_ros.core.cuda import load_gsplat
    from magic_moments_ros.core.cuda.trial import require_sound_gpu

    if torch.cuda.is_available():
        try:
            require_sound_gpu(afresh=True)
            detail = (
                f"{load_gsplat().__version__}; it maps and renders a test scene as the CPU does"
            )
            return Finding("gsplat", "ok", detail)
        except DeviceError as error:
            fix = f"`pip install '.[cuda]'`, with nvcc of CUDA {torch.version.cuda} on PATH"
            if "trial" in str(error):
                fix = "check the driver against torch's CUDA, and report this if they match"
            return Finding("gsplat", "warning", f"the GPU is unused: {error}", fix)
    if shutil.which("nvidia-smi"):
        detail = f"there is an NVIDIA driver, but torch {torch.__version__} sees no GPU"
        fix = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and install a torch for that CUDA"
        return Finding("gsplat", "warning", detail, fix)
    return Finding("gsplat", "note", "not built, since there is no NVIDIA GPU")


def open3d() -> Iterator[Finding]:
    if util.find_spec("open3d") is None:
        yield Finding("Open3D", "note", "not installed; only meshes need it", "pip install open3d")
    elif failure := import_failure("open3d"):
        fix = "sudo apt install libusb-1.0-0 libegl1 libgl1 libgomp1"
        yield Finding("Open3D", "warning", f"meshes will not work: {failure}", fix)
    else:
        yield Finding("Open3D", "ok", sys.modules["open3d"].__version__)
