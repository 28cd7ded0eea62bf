"""Getting gsplat's kernels compiled, or the reason why they are not."""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

import torch

from magic_moments_ros.core.cpu.threads import CORES
from magic_moments_ros.errors import DeviceError

GSPLAT_VERSION = "1.5.3"  # later ones clamp alpha differently

_log = logging.getLogger(__name__)


def build_root() -> Path:
    """Where torch keeps the extensions that it has built."""
    from torch.utils.cpp_extension import get_default_build_root

    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root())
    root.mkdir(parents=True, exist_ok=True)
    return root


def lock_on(name: str) -> contextlib.AbstractContextManager[object]:
    """Among all processes that share the build."""
    from filelock import FileLock

    return FileLock(build_root() / f"{name}.lock")


def import_gsplat() -> ModuleType:
    """Its Python code only."""
    if not torch.cuda.is_available():
        raise DeviceError(f"torch {torch.__version__} sees no CUDA device")
    try:
        gsplat = importlib.import_module("gsplat")
    except ImportError as error:
        raise DeviceError(
            f"gsplat does not import ({error}): pip install gsplat=={GSPLAT_VERSION}"
        ) from error
    if gsplat.__version__.split("+")[0] != GSPLAT_VERSION:
        raise DeviceError(f"gsplat is {gsplat.__version__}: pip install gsplat=={GSPLAT_VERSION}")
    return gsplat


@cache
def load_gsplat() -> ModuleType:
    gsplat = import_gsplat()
    try:
        kernels = _compile()
    except Exception as error:
        raise DeviceError(f"gsplat's kernels do not build: {_telling_lines(error)}") from error
    if kernels is None:
        raise DeviceError(
            "gsplat finds no nvcc to build its kernels with: install the CUDA toolkit "
            f"{torch.version.cuda}, or point CUDA_HOME at it"
        )
    return gsplat


def _compile() -> object:
    os.environ.setdefault("MAX_JOBS", str(min(CORES, 16)))
    _log.info("Loading gsplat; its first build takes minutes")
    # Two processes that start cold delete each other's build. Standard output may be JSON.
    with lock_on("gsplat"), contextlib.redirect_stdout(sys.stderr), _own_ninja():
        return importlib.import_module("gsplat.cuda._backend")._C


@contextlib.contextmanager
def _own_ninja() -> Iterator[None]:
    """torch runs a bare `ninja`, and a node may be started with no environment activated.

    It comes first, since another release of ninja would build everything again.
    """
    import ninja

    before = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = os.pathsep.join(filter(None, [ninja.BIN_DIR, before]))
    try:
        yield
    finally:
        os.environ["PATH"] = before


def _telling_lines(error: Exception) -> str:
    """A failed build's message is its whole log."""
    lines = str(error).splitlines() or [repr(error)]
    errors = [line for line in lines[1:] if "error" in line.lower()]
    if "cuda_runtime.h: No such file" in str(error):
        # torch takes the toolkit to lie around the nvcc on PATH, which may be only a link.
        errors = ["CUDA's headers are not found: point CUDA_HOME at the toolkit's own folder"]
    return "\n".join(line[:300] for line in [lines[0], *errors[:5]])
