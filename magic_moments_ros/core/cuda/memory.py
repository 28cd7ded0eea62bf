"""Living within a GPU's memory, which other threads and processes use too."""

import gc
import time
from collections.abc import Callable
from typing import TypeVar

import torch

Result = TypeVar("Result")

_PAUSES = 0.0, 0.25, 1.0  # s; what a planner has taken is soon given back


def free_bytes(device: torch.device) -> int:
    """With those that torch keeps for reuse. 0 on the host."""
    if device.type != "cuda":
        return 0
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept


def with_retries(work: Callable[[], Result]) -> Result:
    """Out of memory, try again a few times before raising."""
    for pause in _PAUSES:
        try:
            return work()
        except torch.OutOfMemoryError:
            pass  # leaving this block frees what the attempt held
        gc.collect()
        torch.cuda.empty_cache()
        time.sleep(pause)
    return work()
