"""Whether this GPU gives the CPU's results. A child process finds out, since it may crash."""

import hashlib
import json
import logging
import signal
import subprocess
import sys
from pathlib import Path

import torch

from magic_moments_ros.core.cuda.build import build_root, import_gsplat, lock_on
from magic_moments_ros.errors import DeviceError

TRY_AGAIN = 75
"""The child's status where a later try may go better: no compiler yet, or no free memory."""

_CHILD = "from magic_moments_ros.mapping.gpu_trial import main; main()"
_FAULTS = "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV"
_DRIVER = Path("/proc/driver/nvidia/version")
_PACKAGE = Path(__file__).parents[2]

_log = logging.getLogger(__name__)


def require_sound_gpu(afresh: bool = False) -> None:
    """Raise why the GPU is not to be trusted. The outcome is kept until the set-up changes."""
    try:
        record = build_root() / f"magic_moments_trial_{_set_up()}.json"
        with lock_on("magic_moments_trial"):
            if afresh or not record.exists():
                _log.info("Trying the GPU against the CPU; gsplat's first build takes minutes")
                partial = record.with_suffix(".partial")
                partial.write_text(json.dumps({"failure": _failure_in_child()}))
                partial.replace(record)
            failure = json.loads(record.read_text())["failure"]
    except (OSError, RuntimeError) as error:
        raise DeviceError(str(error)) from error
    if failure:
        raise DeviceError(failure)


def _set_up() -> str:
    """A digest of the card, and of the version of all that runs on it."""
    versions = import_gsplat().__version__, torch.__version__, torch.version.cuda
    driver = _DRIVER.read_bytes() if _DRIVER.exists() else b""
    sources = sorted(
        path for part in ("core", "mapping") for path in (_PACKAGE / part).rglob("*.py")
    )
    card = str(torch.cuda.get_device_properties(0))
    parts = [repr((card, versions)).encode(), driver, *(path.read_bytes() for path in sources)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _failure_in_child() -> str:
    """Empty if it passed. What says nothing about the GPU is raised, and so not kept."""
    program = f"import sys; sys.path[:] = sys.argv[1:]; {_CHILD}"
    child = subprocess.run(
        [sys.executable, "-c", program, *sys.path], capture_output=True, errors="replace"
    )
    if child.returncode < 0:
        name = signal.Signals(-child.returncode).name
        if name not in _FAULTS:
            raise DeviceError(f"the GPU's trial was stopped by {name}")
        return f"the GPU's trial crashed with {name}"
    reason = child.stdout.strip() or child.stderr.strip().rpartition("\n")[2]
    if child.returncode == TRY_AGAIN:
        raise DeviceError(reason)
    return f"the GPU failed its trial: {reason}" if child.returncode else ""
