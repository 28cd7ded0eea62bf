"""What the viewer shows. Any thread may feed it, and none waits for a browser."""

import contextlib
import logging
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from magic_moments_ros.core import Camera
from magic_moments_ros.core.poses import Pose
from magic_moments_ros.evaluation.pictures import score_colors
from magic_moments_ros.mapping import Mapper, SplatMap
from magic_moments_ros.planning import Plan

WHITE, GREEN, BLUE = (255, 255, 255), (80, 255, 120), (90, 190, 255)

_SNAPSHOT_PERIOD = 0.4  # s
_MAX_CANDIDATES = 500
_EDGES = [[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]]

_log = logging.getLogger(__name__)


class Lines(NamedTuple):
    segments: np.ndarray  # [S, 2, 3] m
    colors: np.ndarray  # [S, 3] or [3], uint8
    width: float = 1.5  # px


def polyline(points: ArrayLike, color: tuple[int, int, int]) -> Lines:
    points = np.reshape(points, (-1, 3))
    return Lines(np.stack([points[:-1], points[1:]], axis=1), np.array(color, np.uint8), 2.5)


def frusta(
    camera: Camera, poses: ArrayLike, colors: ArrayLike, size: float, width: float = 1.5
) -> Lines:
    """A pyramid `size` metres deep at each pose [P, 4, 4], in one colour or a colour each."""
    right, bottom = camera.width - 0.5, camera.height - 0.5
    pixels = [[0, 0, 0], [-0.5, -0.5, 1], [right, -0.5, 1], [right, bottom, 1], [-0.5, bottom, 1]]
    poses = np.reshape(poses, (-1, 4, 4))
    corners = size * np.array(pixels) @ np.linalg.inv(camera.K).T
    placed = corners @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
    each = np.broadcast_to(np.asarray(colors, np.uint8), (len(poses), 3))
    return Lines(placed[:, _EDGES].reshape(-1, 2, 3), each.repeat(len(_EDGES), axis=0), width)


class Viewer:
    """Its attributes are replaced whole, so readers need no lock."""

    def __init__(self) -> None:
        self.url = ""  # empty while nothing serves it
        self.watchers = 0
        self.splat_map: SplatMap | None = None
        self.best_view: Pose | None = None
        self.lines: dict[str, Lines] = {}
        self.status = ""
        self._next_snapshot = 0.0

    def observe(self, mapper: Mapper) -> None:
        """Call this between the mapper's steps. It takes a snapshot now and then, if watched."""
        if self.watchers and time.monotonic() > self._next_snapshot:
            self.show_map(mapper.snapshot())
            self._next_snapshot = time.monotonic() + _SNAPSHOT_PERIOD

    def show_map(self, splat_map: SplatMap | None) -> None:
        """The map and its camera's path. None clears everything."""
        if splat_map is None:
            self.lines, self.best_view = {}, None
        else:
            self.show_lines("path", polyline(splat_map.path[:, :3, 3], WHITE))
            if splat_map.camera:
                self.show_lines("camera", frusta(splat_map.camera, splat_map.path[-1:], WHITE, 0.2))
        self.splat_map = splat_map

    def show_plan(self, plan: Plan) -> None:
        """The best candidates, coloured by utility, the chosen views and the route."""
        poses = np.reshape(plan.candidates, (-1, 4, 4))
        top = np.argsort(-plan.utilities)[:_MAX_CANDIDATES]
        colors = score_colors(plan.utilities[top])
        self.show_lines("candidates", frusta(plan.camera, poses[top], colors, 0.1))
        self.show_lines("best", frusta(plan.camera, poses[plan.best], GREEN, 0.3, width=3))
        self.show_route(plan.route)
        self.best_view = poses[plan.best[0]] if plan.best else None

    def show_route(self, points: ArrayLike) -> None:
        """Where a robot drives, as points [P, 3]."""
        self.show_lines("route", polyline(points, BLUE))

    def show_lines(self, name: str, lines: Lines) -> None:
        self.lines = self.lines | {name: lines}

    def wait(self) -> None:
        """Keep serving until Ctrl-C."""
        if self.url:
            with contextlib.suppress(KeyboardInterrupt):
                _log.info("Showing the map at %s until Ctrl-C", self.url)
                while True:
                    time.sleep(1)
