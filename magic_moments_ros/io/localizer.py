"""The camera's pose at an image's stamp, from TF, a pose topic or odometry."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from magic_moments_ros.core.frame import Odometry
from magic_moments_ros.core.poses import Pose, inverse
from magic_moments_ros.io.timeline import NotYetError, Timeline
from magic_moments_ros.io.transforms import (
    LIVE_CAPACITY,
    T_BODY_OPTICAL,
    Transform,
    TransformTree,
    frame_name,
    pose_at,
    pose_of,
)
from magic_moments_ros.settings import InputSettings

_log = logging.getLogger(__name__)


@dataclass
class _PoseTopic:
    parent: str
    child: str  # empty for a PoseStamped
    track: Timeline[Transform]


class Localizer:
    """Settles on one source and one world frame with its first pose, and then keeps to them."""

    def __init__(self, settings: InputSettings, live: bool) -> None:
        self._capacity = LIVE_CAPACITY if live else math.inf
        self._settings, self._live = settings, live
        self._topics: dict[str, _PoseTopic] = {}
        names = [frame_name(name) for name in settings.body_frame.replace(",", " ").split()]
        self._body = names[0] if len(names) == 1 else ""
        self._possible_bodies = names or ["base_link"]
        self._extrinsic = None if settings.extrinsic is None else pose_of(settings.extrinsic)
        self.tree = TransformTree(self._capacity)
        self.world_frame = frame_name(settings.world_frame)
        self.source: str | None = None
        self.prefer_topics = False
        """Set where the user has named a pose topic: TF then serves only for its two ends."""

    def add_pose(self, source: str, parent: str, child: str, stamp: int, pose: Transform) -> None:
        """Record a message of `pose` or `odom`."""
        if source not in self._topics:
            track: Timeline[Transform] = Timeline(self._capacity)
            self._topics[source] = _PoseTopic(frame_name(parent), frame_name(child), track)
        self._topics[source].track.add(stamp, pose)

    def locate(self, camera: str, stamp: int, last_chance: bool) -> tuple[Pose, Odometry]:
        """T_world_camera with optical axes, and the same in the terms of a loop closure."""
        source, world = self.source, self.world_frame
        if source is None:
            source, world = self._choose(camera, last_chance)
        if source == "tf":
            T_world_camera = self._from_tf(world, camera, stamp, last_chance)
            odometry = self._odometry_in_tf(T_world_camera, camera, stamp, last_chance)
        else:
            T_world_camera, odometry = self._from_topic(source, world, camera, stamp, last_chance)
        if self.source is None and self._live:
            _log.info("Poses come from %s, in the frame '%s'", source, world)
        self.source, self.world_frame = source, world
        if self._settings.camera_axes == "body":
            T_world_camera = T_world_camera @ T_BODY_OPTICAL
            odometry = odometry._replace(T_body_camera=odometry.T_body_camera @ T_BODY_OPTICAL)
        return T_world_camera, odometry

    def _tf_end(self, camera: str) -> str:
        return self._body if self._extrinsic is not None and self._body else camera

    def body_of(self, camera: str) -> str:
        above = (
            _with_base_name(name, self.tree.ancestry(camera)) for name in self._possible_bodies
        )
        return self._body or next(filter(None, above), camera)

    def world_in_tf(self, camera: str) -> str | None:
        """The root of TF, if the robot moves in it; a moving arm or head alone does not count."""
        end = self._tf_end(camera)
        root = self.tree.ancestry(end)[-1]
        is_robot = root.rpartition("/")[2] in ("base_link", "base_footprint")
        return root if self.tree.moves(root, end) and not is_robot else None

    def _choose(self, camera: str, last_chance: bool) -> tuple[str, str]:
        """A source, and its world frame. Another frame than the default `map` is never given up."""
        wanted, world, end = self._settings.pose_source, self.world_frame, self._tf_end(camera)
        by_tf = wanted == "tf" or (wanted == "auto" and not self.prefer_topics)
        if by_tf and self.tree.connected(world, end):
            return "tf", world
        topics = {
            name: self._topics[name]
            for name in ("pose", "odom")
            if name in self._topics and wanted in ("auto", name)
        }
        for name, topic in topics.items():
            if self.tree.connected(world, topic.parent or world):
                return name, world
        if world == "map" and (last_chance or not self._live):
            if by_tf and not self._live and (root := self.world_in_tf(camera)):
                return "tf", root
            for name, topic in topics.items():
                return name, topic.parent
        return next(iter(topics), "tf" if by_tf else wanted), world

    def _from_tf(self, world: str, camera: str, stamp: int, last_chance: bool) -> Pose:
        end = self._tf_end(camera)
        pose = self.tree.lookup(world, end, stamp, last_chance)
        return pose if end == camera or self._extrinsic is None else pose @ self._extrinsic

    def _odometry_in_tf(
        self, T_world_camera: Pose, camera: str, stamp: int, last_chance: bool
    ) -> Odometry:
        ancestry, body = self.tree.ancestry(self._tf_end(camera)), self.body_of(camera)
        T_body_camera = self._from_tf(body, camera, stamp, last_chance)
        if odom := _with_base_name("odom", ancestry):
            return Odometry(self.tree.lookup(odom, body, stamp, last_chance), T_body_camera)
        return Odometry(T_world_camera @ inverse(T_body_camera), T_body_camera)

    def _from_topic(
        self, source: str, world: str, camera: str, stamp: int, last_chance: bool
    ) -> tuple[Pose, Odometry]:
        if source not in self._topics:
            raise NotYetError("no pose", "no message has come on the pose or odometry topic")
        topic = self._topics[source]
        T_parent_body = pose_at(topic.track, stamp, f"the {source} topic", last_chance)
        T_body_camera = self._extrinsic
        if T_body_camera is None:
            body = topic.child or self.body_of(camera)
            if not self.tree.connected(body, camera):
                advice = "publish it on /tf_static, or set extrinsic"
                raise NotYetError("no pose", f"no TF chain from '{body}' to '{camera}': {advice}")
            T_body_camera = self.tree.lookup(body, camera, stamp, last_chance)
        T_world_parent = np.eye(4)
        if topic.parent:
            T_world_parent = self.tree.lookup(world, topic.parent, stamp, last_chance)
        odometry = Odometry(T_parent_body, T_body_camera)
        return T_world_parent @ T_parent_body @ T_body_camera, odometry


def _with_base_name(name: str, frames: list[str]) -> str | None:
    """Several robots on one TF tree prefix their frames, as in robot1/odom."""
    return next((frame for frame in frames if f"/{frame}".endswith(f"/{name}")), None)
