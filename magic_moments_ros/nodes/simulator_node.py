"""The `simulator` node: a robot in a flat or a mesh, which goes where the planner tells it.

It knows the other nodes only by their topics and services.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from magic_moments_ros.core.frame import SECOND, Frame
from magic_moments_ros.core.renderer import warm_up_rendering
from magic_moments_ros.errors import InputError
from magic_moments_ros.evaluation.exploration import Exploration
from magic_moments_ros.evaluation.exploration_report import summary_of, write_exploration
from magic_moments_ros.evaluation.explorers import Trip
from magic_moments_ros.io.map_files import check_destination, unused_name
from magic_moments_ros.io.message_writer import CAMERA_FRAME, TOPIC_TYPES
from magic_moments_ros.io.messages import transform_of
from magic_moments_ros.io.transforms import frame_name, pose_of
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import MESSAGES, OK, BaseNode, Health, message_type
from magic_moments_ros.nodes.snapshots import SnapshotReceiver
from magic_moments_ros.planning.scans import stamps_of
from magic_moments_ros.settings import InputSettings
from magic_moments_ros.settings.planning import (
    PlannerSettings,
    SimulatorNodeSettings,
    SimulatorSettings,
)
from magic_moments_ros.sim.robot import Robot
from magic_moments_ros.srv import NextBestView, SaveMap

_TOPICS = ("/tf", "color/camera_info", "depth/image", "color/image")
_QUEUE = 30
_POLL = 0.05  # s
_REPEAT = 2.0  # s until a frame that has not reached the map is sent again
_PATIENCE = 20.0  # s until a wait is worth a warning


class _StoppingError(Exception):
    """Unwinds the robot's thread."""


class SimulatorNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("simulator")
        self._own = self.read_settings(SimulatorNodeSettings)
        self._scene = self.read_settings(SimulatorSettings)
        self._planning = self.read_settings(PlannerSettings, live=False)
        self._world_frame = frame_name(self.read_settings(InputSettings, live=False).world_frame)
        self._folder = _folder_for(self._own.out)
        self._exploration = Exploration(Robot(self._scene, self._planning), "variance")
        warm_up_rendering(torch.device("cpu"))
        self._state = "waiting for the mapper and the planner"
        self._stamp = self._arrival = 0  # of the last image, and of the first from this pose
        self._sent_at = 0.0
        self._distances: dict[int, float] = {}  # by stamp
        self._stopping, self._finished = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="robot", daemon=True)

    def start(self) -> None:
        super().start()
        self._topics = {
            topic: self.create_publisher(message_type(TOPIC_TYPES[topic]), topic, _QUEUE)
            for topic in _TOPICS
        }
        self._planner = self.create_client(NextBestView, "planner/next_best_view")
        self._saver = self.create_client(SaveMap, "mapper/save_map")
        self._latest = SnapshotReceiver(self, torch.device("cpu")).latest
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        super().stop()

    def _run(self) -> None:
        exit_code = 1
        try:
            self._explore()
            exit_code = 0
        except _StoppingError:
            exit_code = 0
        except (InputError, OSError) as error:
            self.get_logger().error(str(error))
        finally:
            self.exit_code = exit_code

    def _explore(self) -> None:
        exploration, depth = self._exploration, self._topics["depth/image"]
        self.get_logger().info(f"Waiting for {self._planner.srv_name}, and a subscriber to depth")
        self._wait(lambda: self._planner.service_is_ready() and depth.get_subscription_count())
        self._state = "exploring"
        measuring = threading.Thread(target=self._measure, name="measuring", daemon=True)
        measuring.start()
        try:
            for frame in exploration.frames(self._trips(), None, self._scene.max_distance):
                self._sleep(self._sent_at + 1 / self._own.frame_rate - time.monotonic())
                self._arrival = self._publish(frame)
        finally:
            self._finished.set()
            measuring.join()

        splat_map = self._map()
        report = exploration.conclude(splat_map.gaussians)
        saved = self._call(self._saver, SaveMap.Request(path=str(self._folder / "map.ply")))
        if not saved.success:
            self.get_logger().warning(f"The map is not saved beside the report: {saved.message}")
        report |= {"map": saved.path, "settings": vars(self._scene) | vars(self._planning)}
        self._folder.mkdir(parents=True, exist_ok=True)
        write_exploration(self._folder, report, exploration, splat_map)
        self.get_logger().info(f"{summary_of(report)}. Look at {report['page']}")

    def _measure(self) -> None:
        """Whichever snapshots there is time for: the robot does not wait for its figures."""
        while not self._finished.wait(_POLL):
            if (latest := self._latest.current) and (stamps := stamps_of(latest)):
                distance = self._distances.get(max(stamps))
                if distance is not None and self._exploration.is_due(distance):
                    self._exploration.measure(latest.gaussians, distance)

    def _trips(self) -> Iterator[Trip]:
        while True:
            request = NextBestView.Request(not_before=MESSAGES.header(self._arrival, "").stamp)
            while not (answer := self._call(self._planner, request)).success:
                self._keep_looking(answer.message)
            if answer.done:
                return
            route = np.array([_pose(corner.pose)[:3, 3] for corner in answer.route.poses])
            self.get_logger().info(
                f"Goal {self._exploration.goals + 1}: {answer.gains[0]:.1f} m² to gain, "
                f"{answer.path_lengths[0]:.1f} m away"
            )
            yield Trip(route, _pose(answer.views.poses[0]))

    def _map(self) -> SplatMap:
        """Once it holds a frame from where the robot stands."""
        while not (latest := self._latest.current) or max([0, *stamps_of(latest)]) < self._arrival:
            self._keep_looking("mapper/snapshot lacks the newest frame")
        return latest

    def _keep_looking(self, reason: str) -> None:
        """As a real camera would: the frame may have been lost, or the mapper paused."""
        self._sleep(_POLL)
        if time.monotonic() > self._sent_at + _REPEAT:
            if self._stamp > self._arrival + _PATIENCE * SECOND:
                self.get_logger().warning(f"Waiting: {reason}", throttle_duration_sec=30)
            self._publish(self._exploration.robot.look())

    def _sleep(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise _StoppingError

    def _wait(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._sleep(_POLL)

    def _call(self, client: Any, request: Any) -> Any:
        """Asks again if the server goes away, as when it is restarted."""
        while True:
            self._wait(client.service_is_ready)
            future = client.call_async(request)
            while not future.done() and client.service_is_ready():
                self._keep_looking(f"{client.srv_name} has not answered")
            if future.done():
                return future.result()

    def _publish(self, frame: Frame) -> int:
        self._stamp = max(self.now(), self._stamp + SECOND // 100)
        self._distances[self._stamp] = self._exploration.robot.distance
        messages = dict(MESSAGES.frame(replace(frame, stamp=self._stamp), self._world_frame))
        if self._exploration.robot.truth.on_ground and (odometry := frame.odometry):
            links = [(self._world_frame, "base_link", odometry.T_odom_body)]
            links += [("base_link", CAMERA_FRAME, odometry.T_body_camera)]
            messages["/tf"] = MESSAGES.tf(self._stamp, links)
        for topic, publisher in self._topics.items():
            publisher.publish(messages[topic])
        self._sent_at = time.monotonic()
        return self._stamp

    def health(self) -> Health:
        exploration = self._exploration
        figures = {
            "goals": exploration.goals,
            "distance (m)": round(exploration.robot.distance, 2),
            "collisions": exploration.robot.collisions,
            "coverage": (exploration.curves.coverage or [0])[-1],
        }
        return OK, "done" if exploration.done else self._state, figures


def _pose(pose: Any) -> np.ndarray:
    return pose_of(transform_of(pose.position, pose.orientation))


def _folder_for(out: str) -> Path:
    """One that holds no other run's map."""
    ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    folder = Path(out) if out else unused_name(ros_home / "magic_moments/explore")
    path = check_destination(folder / "map.ply")
    if path.exists():
        raise InputError(f"{path} is another run's map: set out to a new folder")
    return path.parent
