"""Running a kernel on several cores.

Kernels release the GIL and share a plain thread pool. Numba's own `prange` layers either abort
under concurrent callers or break forked children.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic

from magic_moments_ros.core.cpu.compiler import helper

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_NICENESS = 10
_this_thread = threading.local()


def limit_cores(cores: int) -> None:
    """Let kernels called from this thread use at most so many cores."""
    _this_thread.cores = max(1, cores)


def yield_to_other_threads() -> None:
    """From now on, this thread and its kernels take only the time that others leave."""
    _join(background=True, cores=CORES - 1)
    if sys.platform == "linux":
        os.nice(_NICENESS)  # there, of this thread and of those that it starts


def _join(background: bool, cores: int) -> None:
    _this_thread.background = background
    limit_cores(cores)


def _own_pool() -> ThreadPoolExecutor:
    return _pool(getattr(_this_thread, "background", False))


@cache
def _pool(background: bool) -> ThreadPoolExecutor:
    """One for each priority, since a pool's threads inherit that of whoever first needs them."""
    return ThreadPoolExecutor(CORES, "kernel", initializer=_join, initargs=(background, 1))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@intrinsic
def _increment(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        counter = builder.inttoptr(arguments[0], one.type.as_pointer())
        return builder.atomic_rmw("add", counter, one, "monotonic")

    return types.int64(address), lower


@helper
def claim_jobs(queue: tuple[int, int]) -> Iterator[int]:
    """The numbers of the jobs that this thread gets to first.

    The queue is a counter's address and the number of jobs: Numba's generators leak arrays.
    """
    job = _increment(queue[0])
    while job < queue[1]:
        yield job
        job = _increment(queue[0])


def run_jobs(kernel: Callable[..., None], jobs: int, *arguments: Any) -> None:
    """Call `kernel(queue, *arguments)` on each core; it loops over `claim_jobs(queue)`."""
    counter = np.zeros(1, np.int64)

    def work() -> None:
        kernel((counter.ctypes.data, jobs), *arguments)

    cores = min(jobs, getattr(_this_thread, "cores", CORES))
    others = [_own_pool().submit(work) for _ in range(cores - 1)]
    try:
        work()
    finally:
        # One that has not started has nothing left to do, and may be queued behind long work.
        for other in others:
            if not other.cancel():
                other.result()


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item] | np.ndarray
) -> list[Result]:
    """One item to a core. A lone item runs in this thread, where its kernels can spread out."""
    if len(items) == 1:
        return [function(items[0])]
    return list(_own_pool().map(function, items))
