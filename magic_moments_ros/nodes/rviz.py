"""The `rviz` executable: RViz with our config, in the map's own frame and with all of it in view.

RViz reads its fixed frame only as it starts, and its view can follow only a TF frame. So this
starts it again when the map turns out to be in another frame, and publishes the frames to follow.
"""

import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
import yaml
from ament_index_python.packages import get_package_share_directory
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from magic_moments_ros.errors import InputError
from magic_moments_ros.nodes.main import STOP_SIGNALS
from magic_moments_ros.nodes.transport import use_large_segment

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_SLOPES = np.array([0.33, 0.3])  # of the view's edges, sideways and upwards, less room for labels
_STRAY = 0.5  # % of the points may lie outside on each side
_STEADY = 0.05  # of the distance; the view does not move for less


def config_for(frame: str, prefix: str = "") -> dict[str, Any]:
    """`prefix` keeps the views' TF frames apart from another robot's."""
    path = Path(get_package_share_directory("magic_moments_ros"), "rviz/mapping.rviz")
    config: dict[str, Any] = yaml.safe_load(path.read_text(encoding="utf-8"))
    manager = config["Visualization Manager"]
    manager["Global Options"]["Fixed Frame"] = frame
    for view in (manager["Views"]["Current"], *manager["Views"]["Saved"]):
        view["Target Frame"] = prefix + view["Target Frame"]
    return config


def framing(points: np.ndarray, view: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the points, and what an orbit view has to look at in order to show them all."""
    yaw, pitch = view["Yaw"], view["Pitch"]
    back = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([-np.sin(yaw), np.cos(yaw), 0])
    axes = np.array([right, np.cross(back, right), back])
    local = points @ axes.T
    middle = np.percentile(local, [_STRAY, 100 - _STRAY], axis=0).mean(axis=0)
    local = local - middle
    needed = (np.abs(local[:, :2]) / _SLOPES).max(axis=1) + local[:, 2]
    retreat = max(0, np.percentile(needed, 100 - _STRAY) - view["Distance"])
    return middle @ axes, middle @ axes + retreat * back


class _Supervisor(Node):
    def __init__(self, folder: Path) -> None:
        super().__init__("rviz_framing")
        self._path = folder / "mapping.rviz"
        self._prefix = f"{self.get_namespace()}/".lstrip("/")
        self._tf = self.create_publisher(TFMessage, "/tf_static", _LATCHED)
        self.create_subscription(PointCloud2, "mapper/cutaway", self._follow, _LATCHED)
        self._open(str(self.declare_parameter("world_frame", "map").value).lstrip("/"))

    def _open(self, frame: str) -> None:
        config = config_for(frame, self._prefix)
        self._path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        self._frame, self._target = frame, np.full(3, np.inf)
        self._views = config["Visualization Manager"]["Views"]
        if not (executable := shutil.which("rviz2")):
            raise InputError("there is no rviz2 command: install RViz, or launch with rviz:=false")
        self.rviz = subprocess.Popen([executable, "-d", self._path, *sys.argv[1:]])

    def close(self) -> None:
        self.rviz.send_signal(signal.SIGINT)
        try:
            self.rviz.wait(timeout=3)
        except subprocess.TimeoutExpired:
            self.rviz.kill()
            self.rviz.wait()

    def _follow(self, cloud: PointCloud2) -> None:
        if not cloud.width:
            return
        if (frame := cloud.header.frame_id) != self._frame:
            self.get_logger().info(f"The map is in '{frame}', so RViz starts again in that frame")
            self.close()
            self._open(frame)
        points = np.frombuffer(cloud.data, np.float32).reshape(cloud.width, -1)[:, :3]
        whole, (close_up, *_) = self._views["Current"], self._views["Saved"]
        middle, target = framing(points[:: 1 + len(points) // 10_000], whole)
        if np.linalg.norm(target - self._target) > _STEADY * whole["Distance"]:
            self._target = target
            links = [self._link(whole, target), self._link(close_up, middle)]
            self._tf.publish(TFMessage(transforms=links))

    def _link(self, view: dict[str, Any], position: np.ndarray) -> TransformStamped:
        link = TransformStamped(child_frame_id=view["Target Frame"])
        link.header.frame_id, shift = self._frame, link.transform.translation
        shift.x, shift.y, shift.z = position.tolist()
        return link


def run() -> int:
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    use_large_segment()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    with tempfile.TemporaryDirectory() as folder:
        supervisor = _Supervisor(Path(folder))
        try:
            while not signals and supervisor.rviz.poll() is None:
                rclpy.spin_once(supervisor, timeout_sec=0.2)
        finally:
            supervisor.close()
    supervisor.destroy_node()
    rclpy.shutdown()
    return 0 if signals else int(supervisor.rviz.returncode != 0)
