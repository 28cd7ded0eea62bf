"""The incremental mapper."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from magic_moments_ros.core import Camera, Gaussians, choose_device
from magic_moments_ros.core.backends import backend_for
from magic_moments_ros.core.cuda.memory import Result, free_bytes, with_retries
from magic_moments_ros.core.frame import Color, Frame
from magic_moments_ros.core.gaussians import MEAN
from magic_moments_ros.core.passes import PowerSums
from magic_moments_ros.core.specification import Rasterization
from magic_moments_ros.errors import DeviceError
from magic_moments_ros.mapping import (
    changes,
    corrections,
    density,
    keyframes,
    labels,
    photos,
    refinement,
    seeding,
)
from magic_moments_ros.mapping.keyframes import Keyframe
from magic_moments_ros.mapping.shrinkage import Shrinkage
from magic_moments_ros.mapping.splat_map import SplatMap
from magic_moments_ros.mapping.table import Columns, GaussianTable
from magic_moments_ros.mapping.training import train_on
from magic_moments_ros.settings import MapperSettings

_ONLINE_SHARE = 3 / 8  # of a frame's steps are taken when it arrives; the rest are owed
_FINAL_PACE = 0.05
_LONG_STREAM = 200  # frames
_UPKEEP_PERIOD = 100  # steps
_COARSEN_TO = 0.75  # of the budget
_NOTICEABLE_STRAIN = 0.01  # m
_MOST_SHRINKS = 4  # in a row; memory that is short even then is not short for the map's sake
_STEP_BYTES = 2000  # that a Gaussian takes on a GPU, in training and in snapshots

_log = logging.getLogger(__name__)
_HOST = torch.device("cpu")


class Mapper:
    """Builds a map from frames as they come. Not thread-safe: other threads read snapshots.

    Call `add_frame` for each frame, and `refine` whenever there is time and `steps_owed`.
    """

    def __init__(
        self,
        settings: MapperSettings | None = None,
        device: torch.device | str = "auto",
        start: SplatMap | None = None,
    ) -> None:
        self.settings = settings or MapperSettings()
        self.device = choose_device(str(device))
        self.steps = 0
        self.steps_owed = 0
        self.on_shrinkage: Callable[[Shrinkage], None] = lambda _: None
        """Gets the map as it was, whenever a part has to go for want of GPU memory."""
        self._most_owed = 1
        self._random = np.random.default_rng(self.settings.seed)
        self._queue: list[int] = []
        self._budget = self.settings.max_gaussians
        self._grain = 0.0
        self._free_when_shrunk: int | None = None  # bytes
        self._endless = False
        self._background: Color | None = None

        start = start or SplatMap(Gaussians.empty(self.device))
        self.world_frame, self._camera = start.world_frame, start.camera
        self._T_body_camera = start.T_body_camera
        self._keyframes = [keyframe.to(self.device) for keyframe in start.keyframes]
        self._progress = {
            k.number: refinement.Progress(k.adjustment, self._newest) for k in self._keyframes
        }
        gaussians = start.gaussians.to(self.device)
        spacings = seeding.spacings_of(gaussians, start.camera)
        self._table = GaussianTable(Columns.of(gaussians, spacings))

    @property
    def stamps(self) -> list[int]:
        """The keyframes' stamps."""
        return [keyframe.stamp for keyframe in self._keyframes]

    def add_frame(self, frame: Frame, steps: int | None = None) -> None:
        """Map a frame at the size given, and take `steps` of its optimisation steps now."""
        total = self.settings.steps_per_frame
        steps = min(total, max(1, round(total * _ONLINE_SHARE)) if steps is None else steps)
        self._grow_back()
        keyframe = self._in_memory(Keyframe.of, frame, self._newest + 1, self.device)
        self._background = frame.background
        if frame.background is None:
            sums = self._in_memory(self._remove_what_is_gone, keyframe).sums
            self._in_memory(self._seed, frame, keyframe, PowerSums(sums, order=1))
        self._keep(keyframe)
        self._in_memory(self._train, min(1, steps), keyframe, frame.labels)
        for step in range(1, steps):
            self._in_memory(self._train, 1, keyframe if step % 4 == 0 else None)
        self._most_owed = self.steps_owed = self.steps_owed + total - steps

    def refine(self) -> None:
        """Take one of the steps owed. They slow towards the last, so that the map settles."""
        pace = _FINAL_PACE + (1 - _FINAL_PACE) * self.steps_owed / max(1, self._most_owed)
        self.steps_owed = max(0, self.steps_owed - 1)
        if self._keyframes:
            self._in_memory(self._train, pace)

    def limit_steps_owed(self) -> None:
        """Forget the steps of frames that are keyframes no longer; a live stream has no end.

        Nor does a long one have a time to settle in, so its keyframes' steps then slow with use.
        """
        self._endless = self._newest >= _LONG_STREAM
        most = self.settings.steps_per_frame * len(self._keyframes)
        self._most_owed = self.steps_owed = min(self.steps_owed, most)

    def correct(self, path: Sequence[corrections.Correction]) -> None:
        """Move each keyframe, with its Gaussians, to where a loop closure puts it."""
        if path and self._keyframes:
            moved = corrections.corrected(self._keyframes, path)
            columns = self._table.columns
            with_retries(partial(corrections.move_with_keyframes, columns, self._keyframes, moved))
            self._table.moved()
            # What was trained on views that disagreed has to be trained again.
            if corrections.strain(self._keyframes, moved) > _NOTICEABLE_STRAIN:
                owed = max(self.steps_owed, self.settings.steps_per_frame * len(moved))
                self._most_owed = self.steps_owed = owed
                for progress in self._progress.values():
                    progress.visits = 0
            self._keyframes = moved

    def snapshot(self) -> SplatMap:
        with suppress(torch.OutOfMemoryError):
            return self._map_of(with_retries(self._table.gaussians), self._keyframes)
        return self._snapshot_on_host()

    def _snapshot_on_host(self) -> SplatMap:
        kept = [keyframe.to(_HOST) for keyframe in self._keyframes]
        return self._map_of(self._table.to(_HOST).gaussians(), kept)

    def _map_of(self, gaussians: Gaussians, kept: list[Keyframe]) -> SplatMap:
        return SplatMap(
            gaussians,
            self._camera,
            keyframes.poses_of(kept),
            self.world_frame,
            self._T_body_camera,
            tuple(replace(k, adjustment=self._progress[k.number].adjustment) for k in kept),
        )

    @property
    def _newest(self) -> int:
        return self._keyframes[-1].number if self._keyframes else -1

    def _look_from(self, camera: Camera) -> Rasterization:
        self._table.tidy()
        scene = self._table.scene._replace(extras=self._table.columns.spacings, tints=None)
        return backend_for(self.device).rasterize(scene, camera, order=1)

    def _remove_what_is_gone(self, keyframe: Keyframe) -> Rasterization:
        """The view of what is left."""
        self._table.remove(seeding.overtaken_guesses(self._table.columns, keyframe.camera))
        view, columns = self._look_from(keyframe.camera), self._table.columns
        gone = changes.seen_through(columns, view.ids, keyframe)
        self._keyframes = changes.without(self._keyframes, columns.rows[gone, MEAN])
        self._table.remove(gone)
        return view if len(gone) < changes.MIN_OBJECT else self._look_from(keyframe.camera)

    def _seed(self, frame: Frame, keyframe: Keyframe, rendered: PowerSums) -> None:
        path = keyframes.poses_of(self._keyframes)
        seeds = seeding.seeds_for(frame, keyframe, rendered, path, self._grain)
        if seeds is not None:
            self._table.append(seeds)
        if len(self._table) > self._budget:
            self._coarsen()

    def _keep(self, keyframe: Keyframe) -> None:
        """Add a keyframe, in place of one from the same pose: that view has been counted."""
        twin = keyframes.same_view(self._keyframes, keyframe.camera)
        counted = -np.inf if twin is None else self._progress[self._keyframes[twin].number].counted
        self._progress[keyframe.number] = refinement.Progress(counted=counted)
        self._keyframes.append(
            keyframe if twin is None else keyframe.replacing(self._keyframes[twin])
        )
        self._camera = keyframe.camera
        self._T_body_camera = keyframe.odometry.T_body_camera if keyframe.odometry else np.eye(4)
        if twin is not None:
            self._drop_keyframe(twin)
        while len(self._keyframes) > self.settings.max_keyframes:
            self._drop_keyframe(keyframes.most_redundant(self._keyframes))

    def _drop_keyframe(self, index: int) -> None:
        dropped = self._keyframes.pop(index)
        del self._progress[dropped.number]
        heir = min(self._keyframes, key=lambda other: abs(other.stamp - dropped.stamp))
        anchors = self._table.columns.anchors
        anchors.masked_fill_(anchors == dropped.number, heir.number)

    def _next_keyframe(self) -> Keyframe:
        """In shuffled rounds, so that none is neglected."""
        if not self._queue:
            progress = [self._progress[keyframe.number] for keyframe in self._keyframes]
            refinement.anchor(keyframes.poses_of(self._keyframes), progress)
            self._queue = self._random.permutation(len(self._keyframes)).tolist()
        return self._keyframes[self._queue.pop() % len(self._keyframes)]

    def _train(
        self, pace: float, keyframe: Keyframe | None = None, label_image: np.ndarray | None = None
    ) -> None:
        keyframe = keyframe or self._next_keyframe()
        progress = self._progress[keyframe.number]
        slowed = pace * progress.freshness if self._endless else pace
        gradients = train_on(
            self._table, keyframe, progress, slowed, self._newest, self._background
        )
        if label_image is not None:
            labels.fuse(self._table.columns, gradients, label_image, keyframe.camera)
        self.steps += pace > 0
        # Late in the settling there would be no time to repair what upkeep disturbs.
        if pace > 0.5 and self.steps % _UPKEEP_PERIOD == 0:
            density.prune(self._table)
            grow = photos.densify if self._background else density.split
            grow(self._table, room=int(self._budget * _COARSEN_TO) - len(self._table))
            self._table.tidy()

    def _coarsen(self) -> None:
        target = int(self._budget * _COARSEN_TO)
        columns, self._grain = density.coarsen(
            self._table.columns.take(self._table.living()), target, self._grain
        )
        self._table = GaussianTable(columns)

    def _in_memory(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Do the work. While a GPU's memory stays short, shrink the map until the work fits."""

        def attempt() -> Result:
            if self._table.device.type != self.device.type:
                self._keyframes = [keyframe.to(self.device) for keyframe in self._keyframes]
                self._table = self._table.to(self.device)
            return work(*arguments)

        with suppress(torch.OutOfMemoryError):
            return with_retries(attempt)
        table, whole = self._table.to(_HOST), self._snapshot_on_host()
        before = table, list(whole.keyframes), dict(self._progress), self._budget, self._grain
        self._table = table
        for _ in range(_MOST_SHRINKS if len(table) else 0):
            self._shrink()
            with suppress(torch.OutOfMemoryError):
                shrinkage = Shrinkage(whole, len(self._table), len(self._keyframes))
                result = attempt()
                self._free_when_shrunk = free_bytes(self.device)
                _log.warning("The map is coarser now: %s", shrinkage)
                self.on_shrinkage(shrinkage)
                return result
        # It waits on the host, whole, for the next attempt.
        self._table, self._keyframes, self._progress, self._budget, self._grain = before
        raise DeviceError("the GPU has no memory even for a smaller map: free some, or use the CPU")

    def _shrink(self) -> None:
        self._table, self._budget = self._table.to(_HOST), max(1000, len(self._table))
        self._coarsen()
        for _ in range(len(self._keyframes) // 4):
            self._drop_keyframe(keyframes.most_redundant(self._keyframes))

    def _grow_back(self) -> None:
        """Once another user of the GPU has given back enough for twice the map."""
        if self._free_when_shrunk is not None and (
            free_bytes(self.device) > self._free_when_shrunk + _STEP_BYTES * len(self._table)
        ):
            self._budget, self._grain = self.settings.max_gaussians, 0.0
            self._free_when_shrunk = None
            _log.info("The GPU has memory again, so what is seen from now on gets its full detail")


def warm_up_mapping(device: torch.device) -> None:
    """Compile now whatever mapping could need later."""
    frame = Frame(Camera(8, 8, 8, 8, 16, 16), np.zeros((16, 16, 3), "u1"), np.ones((16, 16), "f4"))
    Mapper(device=device).add_frame(frame, steps=1)
