"""Choosing a device, and the back end that serves it."""

import logging
from typing import cast

import torch

from magic_moments_ros.core import cpu, cuda
from magic_moments_ros.core.cuda.trial import require_sound_gpu
from magic_moments_ros.core.specification import Backend
from magic_moments_ros.errors import DeviceError

_log = logging.getLogger(__name__)


def backend_for(device: torch.device) -> Backend:
    if device.type not in ("cpu", "cuda"):
        raise DeviceError(f"Gaussians on '{device}' cannot be rendered: use cpu or cuda")
    return cast(Backend, cuda if device.type == "cuda" else cpu)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA on a GPU that has passed its trial. If one has not, a warning says why."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        if name == "auto":
            require_sound_gpu()
        cuda.load_gsplat()
    except DeviceError as error:
        if name != "auto":
            raise
        _log.warning("Using the CPU, since %s", error)
        return torch.device("cpu")
    return torch.device("cuda" if name == "auto" else name)
