"""Tensors that behave as those on a CUDA card do, in the host's memory.

Their storage is marked. torch's functions then refuse what CUDA refuses: operands on both devices,
and `numpy()`, which also keeps every Numba kernel away from them.
"""

import threading
import weakref
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda:0")
_PROPERTIES = {
    Tensor.device.__get__: CUDA,
    Tensor.is_cpu.__get__: False,
    Tensor.is_cuda.__get__: True,
}
_ACROSS_DEVICES = {Tensor.copy_, Tensor.view_as, Tensor.expand_as, Tensor.reshape_as}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


def on_card(tensor):
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "on_card")


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class Card:
    """It counts the bytes of the tensors that Python sees, and runs out at `capacity`."""

    def __init__(self):
        self.capacity, self.used, self.peak = 8 * 2**30, 0, 0
        self._lock = threading.RLock()

    def hold(self, values):
        with torch._C.DisableTorchFunction(), self._lock:
            for storage in (t.untyped_storage() for t in tensors_in(values) if not on_card(t)):
                if self.used + storage.nbytes() > self.capacity:
                    raise torch.OutOfMemoryError("CUDA out of memory")
                storage.on_card = True
                self._count(storage.nbytes())
                weakref.finalize(storage, self._count, -storage.nbytes())
        return values

    def _count(self, size):
        with self._lock:
            self.used += size
            self.peak = max(self.peak, self.used)

    @contextmanager
    def plugged_in(self):
        """For this thread, those that start meanwhile, and backward passes that are in Python."""
        card, run = self, threading.Thread.run
        backward = torch.autograd.function.BackwardCFunction.apply

        def run_with_card(thread):
            with _Placement(card):
                run(thread)

        def backward_with_card(context, *gradients):
            if any(map(on_card, tensors_in(context.saved_tensors))):
                card.hold(gradients)
            with _Placement(card):
                return backward(context, *gradients)

        with (
            patch.object(threading.Thread, "run", run_with_card),
            patch.object(torch.autograd.function.BackwardCFunction, "apply", backward_with_card),
            # It would ask the driver whether a graph is being captured.
            patch("torch.optim.Adam._accelerator_graph_capture_health_check", create=True),
            patch.multiple(
                torch.cuda,
                is_available=lambda: True,
                get_device_name=lambda *_: "the host",
                get_device_properties=lambda *_: "the host",
                mem_get_info=lambda *_: (card.capacity - card.used, card.capacity),
                synchronize=lambda *_: None,
            ),
            _Placement(card),
        ):
            yield


class _Placement(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self._card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in _PROPERTIES:
            return _PROPERTIES[function] if on_card(args[0]) else function(*args)
        if function is Tensor.to:
            return self._to(*args, **kwargs)
        if function in (Tensor.cpu, Tensor.cuda):
            return self._to(args[0], function.__name__)
        if function in (Tensor.numpy, Tensor.__array__) and on_card(args[0]):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return args[0].detach().clone().numpy()

        operands = tensors_in((args, kwargs))
        to_card = any(map(on_card, operands))
        if kwargs.get("device") is not None:
            to_card = torch.device(kwargs["device"]).type == "cuda"
            kwargs = kwargs | {"device": "cpu"} if to_card else kwargs
            if function is torch.as_tensor and operands:
                return self._to(*args, **kwargs | {"device": "cuda" if to_card else "cpu"})
        elif function in _ACROSS_DEVICES:
            to_card = on_card(args[0])
        elif to_card:
            if function in _INDEXING:
                operands = _bound_by_indexing(*args)
                to_card = on_card(args[0])
            _check_one_device(function, operands)
        if to_card and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs)
        return self._card.hold(result) if to_card else result

    def _to(self, tensor, *args, **kwargs):
        target = kwargs.pop("device", None)
        if args and isinstance(args[0], Tensor):
            target, args = "cuda" if on_card(args[0]) else "cpu", (args[0].dtype, *args[1:])
        elif args and isinstance(args[0], str | torch.device):
            target, args = args[0], args[1:]
        to_card = on_card(tensor) if target is None else torch.device(target).type == "cuda"
        kwargs["copy"] = kwargs.get("copy", False) or to_card != on_card(tensor)
        moved = tensor.to(*args, **kwargs)
        return self._card.hold(moved) if to_card else moved


def _bound_by_indexing(tensor, index, value=None):
    """The host's indices serve anywhere, and a value is copied across into a plain slice."""
    indices = tensors_in(index)
    return [tensor, *filter(on_card, indices), *tensors_in(value if indices else ())]


def _check_one_device(function, operands):
    """A single number on the host may join in."""
    if len({on_card(tensor) for tensor in operands if tensor.dim() or on_card(tensor)}) > 1:
        raise RuntimeError(
            f"Expected all tensors to be on the same device in {function.__name__}, "
            "but found cuda:0 and cpu"
        )
