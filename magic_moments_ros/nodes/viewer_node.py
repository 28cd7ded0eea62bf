"""Feeds the viewer from `mapper/snapshot` and the planner's topics."""

import os

import numpy as np
import torch
from geometry_msgs.msg import PoseStamped
from visualization_msgs.msg import Marker, MarkerArray

from magic_moments_ros.cli.viewer.scene import Lines, Viewer
from magic_moments_ros.io.messages import transform_of
from magic_moments_ros.io.transforms import pose_of
from magic_moments_ros.nodes.base import LATCHED, BaseNode
from magic_moments_ros.nodes.snapshots import SnapshotReceiver

_LINE_WIDTHS = {"candidates": 1.5, "best": 3.0}  # px, by the markers' namespace


class ViewerNode(BaseNode):
    def __init__(self, viewer: Viewer, namespace: str, device: torch.device) -> None:
        super().__init__(f"viewer_{os.getpid()}", namespace=namespace)
        self._viewer = viewer
        self._latest = SnapshotReceiver(self, device).latest
        self.create_subscription(MarkerArray, "planner/candidates", self._on_markers, LATCHED)
        self.create_subscription(PoseStamped, "planner/best_view", self._on_best_view, LATCHED)
        self.every(0.1, self._show_map)

    def _show_map(self) -> None:
        topic = self.resolve_topic_name("mapper/snapshot")
        absent = "" if self.count_publishers(topic) else "No mapper publishes "
        self._viewer.status = self._latest.problem or absent + topic
        if (splat_map := self._latest.current) is not self._viewer.splat_map:
            self._viewer.show_map(splat_map)

    def _on_markers(self, message: MarkerArray) -> None:
        markers = {marker.ns: marker for marker in message.markers}
        for name, width in _LINE_WIDTHS.items():
            marker = markers.get(name, Marker())
            ends = np.reshape([(p.x, p.y, p.z) for p in marker.points], (-1, 2, 3))
            colors = np.reshape([(c.r, c.g, c.b) for c in marker.colors[::2]], (-1, 3))
            self._viewer.show_lines(name, Lines(ends, (255 * colors).astype(np.uint8), width))
        if "best" not in markers:
            self._viewer.best_view = None
        self._viewer.show_route([(p.x, p.y, p.z) for p in markers.get("route", Marker()).points])

    def _on_best_view(self, message: PoseStamped) -> None:
        pose = message.pose
        self._viewer.best_view = pose_of(transform_of(pose.position, pose.orientation))
