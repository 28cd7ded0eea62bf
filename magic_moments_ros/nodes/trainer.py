"""The mapper's own thread. Other threads hand it work and read its snapshots, and never wait."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from magic_moments_ros.core.cpu.threads import yield_to_other_threads
from magic_moments_ros.core.poses import viewpoint
from magic_moments_ros.core.scene import scene_of
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.agreement import GeometryCheck
from magic_moments_ros.io.assembly import Tally
from magic_moments_ros.io.capture import Capture
from magic_moments_ros.io.timeline import FrameError, reason_of
from magic_moments_ros.mapping import Mapper, SplatMap
from magic_moments_ros.mapping.shrinkage import Shrinkage
from magic_moments_ros.nodes.faults import Faults
from magic_moments_ros.nodes.latest_map import LatestMap
from magic_moments_ros.nodes.worker import Worker
from magic_moments_ros.settings import MapperSettings

_QUEUE = 16  # captures
_NEAR = 0.15  # m between viewpoints; when behind, a frame this near the last one is skipped
_HURRIED_STEPS = 2
_SNAPSHOT_PERIOD, _FRESH = 0.2, 1.0  # s
# Of the time, at most: as a rule, and where snapshots would otherwise not be fresh.
_SNAPSHOT_SHARE, _FRESH_SHARE = 0.05, 0.25
_MAPPING, _TRAINING, _CORRECTING = "mapping a frame", "training", "closing a loop"

Work = tuple[str, Callable[[Mapper], None]]

_log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        settings: MapperSettings,
        device: torch.device,
        auto_width: int,
        latest: LatestMap,
        faults: Faults,
    ) -> None:
        self._settings, self._device, self._auto_width = settings, device, auto_width
        self.latest, self._faults = latest, faults
        self.on_shrinkage: Callable[[Shrinkage], None] = lambda _: None
        self.tally = Tally()
        self.mapped = 0
        self.latency = 0.0  # s from a capture's assembly until it is in the map
        self.paused = False
        self._captures: deque[tuple[float, Capture]] = deque()
        self._task: Callable[[Mapper], None] | None = None
        self._task_time = 0.0
        self._next_snapshot = 0.0
        self._worker = Worker("trainer", self._run)
        self.restart(None)

    def start(self) -> None:
        self._worker.start()

    def stop(self) -> None:
        self._worker.stop()
        self._publish(self.mapper)

    def restart(self, start: SplatMap | None) -> None:
        """Carry on from this map, or from nothing. A step in flight ends on the old one, unseen."""
        mapper = Mapper(self._settings, self._device, start)
        mapper.on_shrinkage = lambda shrinkage: self.on_shrinkage(shrinkage)
        first = start and start.to(self._device)
        if first:
            scene_of(first.gaussians)  # here, so that no reader has to
        with self._worker.wake:
            self.mapper, self._start, self._unpublished = mapper, start, False
            self._stalled = False
            self._last_viewpoint: np.ndarray = np.full(6, np.inf)
            self._captures.clear()
            self._task, self._geometry = None, GeometryCheck()
            self._faults.clear()
            self.latest.begin_run(first)

    def offer(self, capture: Capture) -> None:
        with self._worker.wake:
            if self.paused:
                self.tally.drop(FrameError("paused", "mapper/pause is on"))
                return
            if len(self._captures) == _QUEUE:
                self._captures.popleft()
                self.tally.drop(FrameError("overload", "frames come faster than they are mapped"))
            self._captures.append((time.monotonic(), capture))
            self._worker.wake.notify()

    def submit(self, task: Callable[[Mapper], None]) -> None:
        """Run `task` after the captures offered so far. It replaces one that still waits."""
        with self._worker.wake:
            self._task, self._task_time = task, time.monotonic()
            self._worker.wake.notify()

    def pause(self, paused: bool) -> None:
        with self._worker.wake:
            self.paused = paused
            self._worker.wake.notify()

    def _has_work(self) -> bool:
        work = self._captures or self._task or self._can_train()
        return self._unpublished or bool(work and not self.paused)

    def _can_train(self) -> bool:
        return bool(self.mapper.steps_owed) and not self._stalled

    def _run(self) -> None:
        yield_to_other_threads()  # variance images and services come first
        while self._take_a_turn():
            pass

    def _take_a_turn(self) -> bool:
        with self._worker.wake:
            if not self._worker.wait_for(self._has_work):
                return False
            mapper, work = self.mapper, self._take_work()
        if work:
            name, do = work
            with self._faults.watching(name):
                try:
                    do(mapper)
                    self._unpublished = mapper is self.mapper
                except InputError as error:
                    self._refuse(error)
            # Steps that fail are tried again once a frame has gone in.
            self._stalled = self._faults.fails(name)
            if self._stalled and name == _MAPPING:
                self.tally.drop(FrameError("mapper failed", self._faults.summary))
        if not work or time.monotonic() >= self._next_snapshot:
            self._publish(mapper)
        return True

    def _take_work(self) -> Work | None:
        if self.paused:
            return None
        if self._task and not (self._captures and self._captures[0][0] < self._task_time):
            task, self._task = self._task, None
            return _CORRECTING, task
        while self._captures:
            arrival, capture = self._captures.popleft()
            moved = np.linalg.norm(viewpoint(capture.T_world_camera) - self._last_viewpoint)
            if moved > _NEAR or not self._captures:
                return _MAPPING, partial(self._map, capture, arrival)
            self.tally.drop(FrameError("redundant", "a newer frame from nearby was waiting"))
        return (_TRAINING, Mapper.refine) if self._can_train() else None

    def _map(self, capture: Capture, arrival: float, mapper: Mapper) -> None:
        if mapper.world_frame not in ("", capture.world_frame):
            frames = (
                f"the map is in '{mapper.world_frame}' and the poses in '{capture.world_frame}'"
            )
            raise FrameError("wrong frame", f"{frames}: set world_frame, or reset the map")
        frame = capture.frame(self._auto_width)
        settled = self._geometry.finished or not capture.settings.check_geometry
        if capture.settings.check_geometry:
            self._geometry.observe(frame)
        if settled and mapper is self.mapper:
            self._start = None  # there is no going back to it any more
        mapper.world_frame = capture.world_frame
        mapper.add_frame(frame, steps=_HURRIED_STEPS if len(self._captures) > 2 else None)
        mapper.limit_steps_owed()
        self._last_viewpoint = viewpoint(capture.T_world_camera)
        self.mapped += 1
        self.latency, self.latest.problem = time.monotonic() - arrival, None

    def _refuse(self, error: InputError) -> None:
        reason = reason_of(error)
        if reason not in self.tally.dropped:
            _log.warning("Dropping frames: %s", error)
        if reason == "wrong geometry" and self.mapper.steps:
            # What was mapped before the mistake showed is wrong too. The finding stands.
            finding = self._geometry
            self.restart(self._start)
            self._geometry = finding
        self.tally.drop(error)
        self.latest.problem = str(error)

    def _publish(self, mapper: Mapper) -> None:
        if not self._unpublished:
            return
        self._unpublished = False
        # This thread's own time: on a busy host it waits for most of the clock's.
        started = time.thread_time()
        with self._faults.watching("making a snapshot"):
            snapshot = mapper.snapshot()
            scene_of(snapshot.gaussians)
            with self._worker.wake:
                if mapper is self.mapper:
                    self.latest.current = snapshot if len(snapshot.gaussians) else None
        self._next_snapshot = time.monotonic() + snapshot_pause(time.thread_time() - started)


def snapshot_pause(cost: float) -> float:
    """The seconds of training after a snapshot that took so many."""
    return max(_SNAPSHOT_PERIOD, min(cost / _SNAPSHOT_SHARE, _FRESH), cost / _FRESH_SHARE)
