"""A GPU for machines that have none: gsplat's own kernels, on tensors that pass for CUDA's.

docs/development.md says what this can show, and what it cannot.
"""

import importlib
import platform
import shutil
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from numba.core.dispatcher import Dispatcher

from gsplat_on_host import kernels
from gsplat_on_host.card import Card, on_card, tensors_in
from magic_moments_ros.core import cuda


def obstacle():
    """Why it cannot run here, if it cannot."""
    if torch.cuda.is_available():
        return "there is a real GPU, whose tensors must not meet these"
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        return "it needs g++ on x86-64 Linux"
    return None if importlib.util.find_spec("gsplat") else "gsplat is not installed"


class _Binding:
    """The compiled module. As on a GPU, its functions take and give only the card's tensors."""

    def __init__(self, card):
        self._card, self._kernels = card, kernels.load()

    def __getattr__(self, name):
        member = getattr(self._kernels, name)
        if isinstance(member, type) or not callable(member):
            return member

        def call(*arguments):
            if not all(map(on_card, tensors_in(arguments))):
                raise RuntimeError(f"each tensor of {name} must be a CUDA tensor")
            return self._card.hold(member(*arguments))

        return call


@contextmanager
def installed():
    """Within it the device `cuda` works, and fresh memory holds NaN. It gives the `Card`."""
    card = Card()
    binding = _Binding(card)
    with ExitStack() as stack:
        sys.modules["gsplat.csrc"] = binding  # where gsplat looks before it tries nvcc
        stack.callback(sys.modules.pop, "gsplat.csrc")
        importlib.import_module("gsplat.cuda._backend")._C = binding
        stack.enter_context(patch.object(cuda.build, "_compile", lambda: binding))
        stack.callback(cuda.load_gsplat.cache_clear)
        torch.use_deterministic_algorithms(True)
        stack.callback(torch.use_deterministic_algorithms, False)
        stack.enter_context(card.plugged_in())
        yield card


@contextmanager
def no_numba():
    """Within it, each kernel of the core and of mapping fails when it is called."""

    def refuse(*_, **__):
        raise AssertionError("a Numba kernel was called on the CUDA path")

    ours = "magic_moments_ros.core", "magic_moments_ros.mapping"
    with ExitStack() as stack:
        for module in [module for name, module in sys.modules.items() if name.startswith(ours)]:
            for name in [n for n, value in vars(module).items() if isinstance(value, Dispatcher)]:
                stack.enter_context(patch.object(module, name, refuse))
        yield
