"""The `uncertainty` node."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose
from sensor_msgs.msg import CameraInfo, Image

from magic_moments_ros.core import render
from magic_moments_ros.core.renderer import warm_up_rendering
from magic_moments_ros.errors import InputError
from magic_moments_ros.evaluation.metrics import channel_mean
from magic_moments_ros.evaluation.pictures import (
    COLOR_SIGMA_RANGE,
    DEPTH_SIGMA_RANGE,
    color_picture,
    variance_picture,
)
from magic_moments_ros.io.capture import Capture
from magic_moments_ros.nodes.base import MESSAGES, OK, WARN, Health
from magic_moments_ros.nodes.camera_input import CameraInput
from magic_moments_ros.nodes.map_reader import MapReader, requested_camera, with_caveat
from magic_moments_ros.nodes.mapper_node import MapperNode
from magic_moments_ros.nodes.worker import Worker
from magic_moments_ros.settings import UncertaintyNodeSettings
from magic_moments_ros.srv import RenderVariance

_IMAGES: dict[str, Callable[[dict[str, np.ndarray]], np.ndarray]] = {
    "color_variance": lambda view: channel_mean(view["color_variance"]),
    "depth_variance": lambda view: view["depth_variance"],
    "color": lambda view: color_picture(view["color"]),
    "depth": lambda view: view["depth"],
    "coverage": lambda view: view["coverage"],
}
_SEMANTIC: dict[str, Callable[[dict[str, np.ndarray]], np.ndarray]] = {
    "semantic_variance": lambda view: view["semantic_variance"],
    "label": lambda view: view["label"].astype(np.uint16),  # none becomes 65535
}
_PICTURES: dict[str, Callable[[dict[str, np.ndarray]], np.ndarray]] = {
    "color_variance_viz": lambda view: variance_picture(
        channel_mean(view["color_variance"]), COLOR_SIGMA_RANGE
    ),
    "depth_variance_viz": lambda view: variance_picture(view["depth_variance"], DEPTH_SIGMA_RANGE),
}
_OUTPUTS = _IMAGES | _SEMANTIC | _PICTURES
_QUEUE = 64  # captures
_STALE = 0.5  # s; a burst is worked off for this long, and then the newest frame wins
_PUBLISHER_QUEUE = 10


class UncertaintyNode(MapReader):
    def __init__(self, mapper: MapperNode | None = None) -> None:
        super().__init__("uncertainty", mapper)
        self._settings = self.read_settings(UncertaintyNodeSettings)
        self._input = mapper.input if mapper else CameraInput(self, self.device)
        self._captures: deque[tuple[float, Capture]] = deque(maxlen=_QUEUE)
        self._worker = Worker("uncertainty", self._run)
        self._rendered = self._skipped = 0
        self._latency = 0.0
        warm_up_rendering(self.device)

    def start(self) -> None:
        super().start()
        self._images = {
            name: self.create_publisher(Image, f"uncertainty/{name}", _PUBLISHER_QUEUE)
            for name in _OUTPUTS
        }
        self._camera = self.create_publisher(Image, "uncertainty/camera_viz", _PUBLISHER_QUEUE)
        self._info = self.create_publisher(CameraInfo, "uncertainty/camera_info", _PUBLISHER_QUEUE)
        self.serve(
            RenderVariance, "uncertainty/render_variance", self._render_on_request, slow=True
        )
        self._input.listeners.append(self._offer)
        if self.mapper is None:
            self._input.start()
        self._worker.start()

    def stop(self) -> None:
        self._worker.stop()
        super().stop()

    def _offer(self, capture: Capture) -> None:
        with self._worker.wake:
            self._skipped += len(self._captures) == _QUEUE
            self._captures.append((time.monotonic(), capture))
            self._worker.wake.notify()

    def _run(self) -> None:
        while True:
            with self._worker.wake:
                if not self._worker.wait_for(lambda: self._captures):
                    return
                arrival, capture = self._captures.popleft()
                if self._captures and time.monotonic() - arrival > _STALE:
                    self._skipped += len(self._captures)
                    arrival, capture = self._captures.pop()
                    self._captures.clear()
            with self.faults.watching("rendering the variance"):
                if self._publish(capture):
                    self._rendered += 1
                    self._latency = time.monotonic() - arrival
            with self.faults.watching("showing the camera"):
                self._show_camera(capture)

    def _show_camera(self, capture: Capture) -> None:
        """Decoded here, so that RViz needs neither the driver's topic nor its transport."""
        if self._camera.get_subscription_count():
            header = MESSAGES.header(capture.stamp, capture.color.frame_id)
            with suppress(InputError):  # the mapper reports bad images
                self._camera.publish(
                    MESSAGES.image(header, capture.picture(self._input.auto_width))
                )

    def _publish(self, capture: Capture) -> bool:
        """Only what has a subscriber is made."""
        splat_map = self.latest.current
        wanted = {name: p for name, p in self._images.items() if p.get_subscription_count()}
        if splat_map is None or not (wanted or self._info.get_subscription_count()):
            return False
        if splat_map.world_frame not in ("", capture.world_frame):
            raise InputError(f"the map is in '{splat_map.world_frame}': set world_frame to that")
        camera = capture.camera(self._input.auto_width)
        header = MESSAGES.header(capture.stamp, capture.color.frame_id)
        gaussians, variance = splat_map.gaussians, self._settings.variance
        if gaussians.votes is None:
            wanted = {name: p for name, p in wanted.items() if name not in _SEMANTIC}
        labels = not _SEMANTIC.keys().isdisjoint(wanted)
        view = render(gaussians, camera, variance, labels).arrays() if wanted else {}
        self._info.publish(MESSAGES.camera_info(header, camera))
        for name, publisher in wanted.items():
            publisher.publish(MESSAGES.image(header, _OUTPUTS[name](view)))
        return True

    def _render_on_request(self, request: Any, response: Any) -> str:
        splat_map, header = self.latest.require(), request.pose.header
        camera = requested_camera(request.camera_info, splat_map)
        if request.pose.pose == Pose() and not header.frame_id and len(splat_map.path):
            pose, source = splat_map.path[-1], "the newest keyframe's pose"
        else:
            (pose,) = self._input.tf.poses_in(splat_map.world_frame, header, [request.pose.pose])
            source = "the given pose"
        variance = request.variance or self._settings.variance
        view = render(splat_map.gaussians, camera.at(pose), variance).arrays()
        for name, make in (_IMAGES | _SEMANTIC if "label" in view else _IMAGES).items():
            setattr(response, name, MESSAGES.image(header, make(view)))
        return with_caveat(f"rendered the {variance} variance from {source}", splat_map)

    def health(self) -> Health:
        figures = ({} if self.mapper else self._input.figures()) | {
            "frames rendered": self._rendered,
            "frames skipped": self._skipped,
            "latency (ms)": round(1000 * self._latency),
        }
        if self.latest.current is None:
            return WARN, "there is no map yet", figures
        if self._input.problem and self.mapper is None:
            return WARN, self._input.problem, figures
        return OK, self._input.ended or "rendering", figures
