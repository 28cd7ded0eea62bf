"""Turning a SLAM system's corrected path into corrections of odometry."""

import contextlib
import copy
import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from magic_moments_ros.core.frame import Odometry
from magic_moments_ros.core.poses import Pose, inverse
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.timeline import Timeline
from magic_moments_ros.io.transforms import Transform, pose_at, pose_of, transform_from
from magic_moments_ros.mapping.corrections import Correction

MAX_PATH_POSES = 200_000

_UNMOVED = 1e-6
# Drift stays within these, while a path of another frame turns by 90° or more.
_MOST_TURN = 45.0  # degrees
_MOST_SHIFT, _MOST_DRIFT = 1.0, 0.25  # m, and of the distance travelled


class DisagreementError(InputError):
    """A path that cannot be the body's."""


class PathFollower:
    """Keeps the body's odometry, to compare with where a path says that it was."""

    def __init__(self) -> None:
        self._odometry: Timeline[Transform] = Timeline(MAX_PATH_POSES)
        self._poses = np.zeros((0, 7))
        self._stamps: np.ndarray = np.zeros(0, np.int64)  # -1 where a pose's time is unknown
        self._T_world_odom = np.eye(4)
        self._travelled = 0.0  # m

    def record(self, stamp: int, T_odom_body: Pose) -> None:
        if self._odometry:
            self._travelled += math.dist(self._odometry.values[-1][:3], T_odom_body[:3, 3])
        self._odometry.add(stamp, transform_from(T_odom_body))

    def locate(self, T_world_camera: Pose, odometry: Odometry) -> None:
        """Note where the newest frame has odometry's origin in the world."""
        self._T_world_odom = T_world_camera @ inverse(odometry.T_odom_body @ odometry.T_body_camera)

    def check(self, T_world_path: Pose) -> None:
        """Raise if the path's newest pose is far from where we have the body at that time."""
        if not self._odometry:
            return
        for stamp, T_world_odom in self.corrections([self._odometry.stamps[-1]], T_world_path)[-1:]:
            T_odom_body = pose_at(self._odometry, stamp, "odometry", last_chance=True)
            offset = inverse(self._T_world_odom @ T_odom_body) @ T_world_odom @ T_odom_body
            turn = np.degrees(Rotation.from_matrix(offset[:3, :3]).magnitude())
            shift = np.linalg.norm(offset[:3, 3])
            if turn > _MOST_TURN or shift > _MOST_SHIFT + _MOST_DRIFT * self._travelled:
                raise DisagreementError(
                    f"its newest pose is {turn:.0f}° and {shift:.2f} m from our pose"
                )

    def follow(self, stamps: Sequence[int], poses: Sequence[Transform], now: int) -> None:
        """Take in a whole path, published at `now`."""
        array = np.array(poses).reshape(-1, 7)
        if not np.isfinite(array).all():
            raise InputError("the corrected path holds NaN or infinity")
        self._stamps = (
            np.array(stamps, np.int64) if len(set(stamps)) > 1 else self._date(array, now)
        )
        self._poses = array

    def frozen(self) -> "PathFollower":
        """A copy for another thread."""
        other = copy.copy(self)
        other._odometry = Timeline()
        other._odometry.stamps = self._odometry.stamps.copy()
        other._odometry.values = self._odometry.values.copy()
        return other

    def _date(self, poses: np.ndarray, now: int) -> np.ndarray:
        """RTAB-Map stamps every pose with the time of the newest, so each is dated when it is new.

        A pose that has not moved is known by its value. Moved ones are known by their place, if
        the path has only grown at its end or had its last pose replaced.
        """
        stamps: np.ndarray = np.full(len(poses), -1, np.int64)
        if not len(poses):
            return stamps
        if len(poses) - len(self._poses) in (0, 1):
            stamps[:-1] = self._stamps[: len(poses) - 1]
        if len(self._poses):
            distances, places = KDTree(self._poses).query(poses)
            stamps = np.where(distances < _UNMOVED, self._stamps[places], stamps)
        stamps[-1] = now
        return stamps

    def corrections(self, stamps: Sequence[int], T_world_path: Pose) -> list[Correction]:
        """At the path's poses just before and after each of these times."""
        if not self._odometry:
            return []
        first, last = self._odometry.stamps[0], self._odometry.stamps[-1]
        usable = np.flatnonzero((self._stamps >= first) & (self._stamps <= last))
        usable = usable[np.argsort(self._stamps[usable])]
        after = np.searchsorted(self._stamps[usable], stamps)
        needed = np.intersect1d(np.union1d(after - 1, after), np.arange(len(usable)))
        corrections = []
        for index in usable[needed]:
            stamp = int(self._stamps[index])
            # A pose from a gap in the frames cannot be compared; its neighbours serve.
            with contextlib.suppress(InputError):
                T_odom_body = pose_at(self._odometry, stamp, "odometry", last_chance=True)
                T_world_body = T_world_path @ pose_of(tuple(self._poses[index]))
                corrections.append(Correction(stamp, T_world_body @ inverse(T_odom_body)))
        return corrections
