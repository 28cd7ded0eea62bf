"""The mapper's topics. A thread of their own makes them, since a large map takes a while."""

import threading
from collections.abc import Callable
from functools import cache

from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from magic_moments_ros.core import Gaussians
from magic_moments_ros.io.capture import Capture
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import LATCHED, MESSAGES, BaseNode
from magic_moments_ros.nodes.camera_input import CameraInput
from magic_moments_ros.nodes.clouds import Surface
from magic_moments_ros.nodes.latest_map import Handled, LatestMap
from magic_moments_ros.nodes.snapshots import SnapshotSender
from magic_moments_ros.nodes.visuals import robot_markers, trail_marker
from magic_moments_ros.settings import MapperNodeSettings

_CLOUDS: dict[str, Callable[..., PointCloud2]] = {
    "cloud": Surface.cloud,
    "cutaway": Surface.cutaway,
    "cutaway_variance": Surface.cutaway_variance,
}
_ROBOT_PERIOD = 0.1  # s


class MapOutputs:
    def __init__(
        self, node: BaseNode, settings: MapperNodeSettings, latest: LatestMap, camera: CameraInput
    ) -> None:
        self._node, self._settings, self._latest, self._camera = node, settings, latest, camera
        self._snapshots = SnapshotSender(node, latest)
        self._clouds = {
            name: node.create_publisher(PointCloud2, f"mapper/{name}", LATCHED) for name in _CLOUDS
        }
        self._robot = node.create_publisher(MarkerArray, "mapper/robot", LATCHED)
        self._shown = {name: Handled(None, settings.cloud_points) for name in _CLOUDS}
        self._trailed = Handled()
        self._trail = trail_marker(SplatMap(Gaussians.empty()), MESSAGES.header(0, "map"))
        self._capture: Capture | None = None
        self._drawn: object = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="outputs", daemon=True)
        camera.listeners.append(self._note)
        node.every(_ROBOT_PERIOD, self._show_robot)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(self._settings.snapshot_period):
            with self._node.faults.watching("sending the snapshot"):
                self._snapshots.send()
            with self._node.faults.watching("showing the map"):
                self._show_map(self._latest.current)

    def _show_map(self, splat_map: SplatMap | None) -> None:
        """`mapper/cloud` is always kept current, and the others while they have subscribers."""
        shown, most = splat_map or SplatMap(Gaussians.empty()), self._settings.cloud_points
        frame = shown.world_frame or self._camera.assembler.localizer.world_frame
        header, surface = (
            MESSAGES.header(self._node.now(), frame),
            cache(lambda: Surface(shown, most)),
        )
        for name, publisher in self._clouds.items():
            wanted = name == "cloud" or publisher.get_subscription_count()
            if wanted and not self._shown[name].covers(splat_map, most):
                publisher.publish(_CLOUDS[name](surface(), header))
                self._shown[name] = Handled(splat_map, most)
        if not self._trailed.covers(splat_map):
            self._trail = trail_marker(shown, MESSAGES.header(0, frame))
            self._trailed = Handled(splat_map)

    def _note(self, capture: Capture) -> None:
        self._capture = capture

    def _show_robot(self) -> None:
        capture, trail = self._capture, self._trail
        state = capture and capture.stamp, id(trail)
        if capture and state != self._drawn and self._robot.get_subscription_count():
            self._robot.publish(MarkerArray(markers=[*robot_markers(capture), trail]))
            self._drawn = state
