"""Live topics into frame assembly, and an explanation when no frames come out."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.exceptions import InvalidTopicNameException
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from magic_moments_ros.errors import InputError
from magic_moments_ros.io.assembly import FrameAssembler, Tally
from magic_moments_ros.io.capture import FULL_WIDTH, LIVE_CPU_WIDTH, Capture
from magic_moments_ros.io.messages import feed
from magic_moments_ros.io.topics import IMAGE_TYPES, POSE_ROLES, base_topic, short_type
from magic_moments_ros.nodes.base import BaseNode
from magic_moments_ros.nodes.subscriptions import AdaptiveSubscription
from magic_moments_ros.nodes.tf_listener import ADAPT_PERIOD, TfListener
from magic_moments_ros.settings import InputSettings, TopicSettings

_PATIENCE = 5.0  # s
_PAUSE = 1.0  # s without an image, after which the stream may have stopped
_IMAGE_QUEUE = 15
_LABELS_IN_VAIN = 10

# For each kind of drop: the input that is missing, and the types of topic that could supply it.
_SUSPECTS = {
    "no colour": ("color", IMAGE_TYPES),
    "no depth": ("depth", IMAGE_TYPES),
    "no mask": ("mask", IMAGE_TYPES),
    "no calibration": ("color_info", ("CameraInfo",)),
    "no pose": ("pose", ("TFMessage", *POSE_ROLES)),
}


class CameraInput:
    def __init__(self, node: BaseNode, device: torch.device) -> None:
        self._node = node
        self._topics = node.read_settings(TopicSettings)
        self.assembler = FrameAssembler(node.read_settings(InputSettings), live=True)
        self.assembler.localizer.prefer_topics = bool(self._topics.pose_topic)
        self.auto_width = LIVE_CPU_WIDTH if device.type == "cpu" else FULL_WIDTH
        self.listeners: list[Callable[[Capture], None]] = []
        """Called in the node's thread, so they only hand the capture on."""
        self.problem: str | None = None
        self.ended: str | None = None
        """Says so once the images' publisher has gone, as at the end of a recording."""
        self._last_image = -math.inf
        self._warned_of: set[str] = set()
        self._warned_of_labels = False
        self._options = self._list_options()
        self._subscriptions: dict[str, AdaptiveSubscription] = {}
        self.tf: TfListener

    def start(self) -> None:
        self._last_frame = time.monotonic()
        self._dropped_by_then = self.assembler.tally.dropped.copy()
        self.tf = TfListener(self._node, self.assembler.localizer.tree, self._deliver)
        # Images are last: a publisher that waits for their subscribers then finds them all.
        for role, options in reversed(self._options.items()):
            depth = _IMAGE_QUEUE if options[0][1] is Image else 100
            callback = partial(self._receive, role)
            self._subscriptions[role] = AdaptiveSubscription(self._node, options, callback, depth)
        self._node.every(ADAPT_PERIOD, self._look_around)

    def _resolve(self, topic: str) -> str:
        try:
            return str(self._node.resolve_topic_name(topic))
        except (InvalidTopicNameException, RuntimeError) as error:
            raise InputError(f"{topic!r} is not a valid topic name") from error

    def _list_options(self) -> dict[str, list[tuple[str, Any]]]:
        chosen, options = vars(self._topics), {}
        for role in ("color", "depth", "mask", "labels"):
            image = base_topic(chosen[f"{role}_topic"]) or f"{role}/image"
            # A remapping may name the images, or only one transport of them.
            suffixes = ["/compressedDepth"] * (role == "depth") + ["/compressed"]
            names = [
                self._resolve(name + s) for s in suffixes for name in (self._resolve(image), image)
            ]
            options[role] = [(self._resolve(image), Image)]
            options[role] += [(name, CompressedImage) for name in dict.fromkeys(names)]
            if role in ("color", "depth"):
                beside = f"{image.rpartition('/')[0]}/camera_info"
                info = self._resolve(chosen[f"{role}_info_topic"] or beside)
                options[f"{role}_info"] = [(info, CameraInfo)]
        if topic := self._topics.pose_topic:
            options["pose"] = [(self._resolve(topic), kind) for kind in (PoseStamped, Odometry)]
        else:
            options["pose"] = [(self._resolve("pose"), PoseStamped)]
            options["odom"] = [(self._resolve("odom"), Odometry)]
        return options

    def _receive(self, role: str, message: Any) -> None:
        now = time.monotonic()
        if role == "color":
            self._last_image, self.ended = now, None
        images = self._options[role.removesuffix("_info")][0][0]
        feed(self.assembler, POSE_ROLES.get(type(message).__name__, role), message, now, images)
        self._deliver()

    def _deliver(self) -> None:
        for capture in self.assembler.ready(time.monotonic()):
            self._last_frame, self.problem, self._warned_of = time.monotonic(), None, set()
            self._dropped_by_then = self.assembler.tally.dropped.copy()
            for listener in self.listeners:
                listener(capture)

    def _look_around(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.adapt()
        optional = ("mask", "labels", "depth_info")
        self.assembler.announced = {r for r in optional if self._subscriptions[r].has_publisher}
        self._deliver()
        now = time.monotonic()
        # Topics that have given frames are the right ones, however a recording's last ones fared.
        if self.assembler.tally.paired and now - self._last_image > _PAUSE:
            if now - self._last_image > _PATIENCE:
                self._note_silence()
        elif now - self._last_frame > _PATIENCE:
            self._warn()
        self._check_labels()

    def _note_silence(self) -> None:
        images = self._subscriptions["color"]
        state: tuple[str | None, str | None]
        if images.has_publisher:
            state = f"{images.topic} has a publisher, but its images have stopped", None
        else:
            state = None, f"the input has ended: {images.topic} has no publisher any more"
        if state != (self.problem, self.ended):
            self.problem, self.ended = state
            self._node.get_logger().info(f"Idle: {self.problem or self.ended}")

    def _check_labels(self) -> None:
        labels = self.assembler.labels
        begun = min(labels.received, self.assembler.tally.paired) > _LABELS_IN_VAIN
        if begun and not self._warned_of_labels and (problem := labels.problem()):
            self._warned_of_labels = True
            self._node.get_logger().warning(problem)

    def _warn(self) -> None:
        """Once for each cause, until frames come again."""
        recent = self.assembler.tally.dropped - self._dropped_by_then
        reason = recent.most_common(1)[0][0] if recent else "no colour"
        if not recent and (self.assembler.waiting or self.assembler.tally.paired):
            return
        if reason not in self._warned_of:
            self._warned_of.add(reason)
            self.problem = self._explain(reason)
            self._node.get_logger().warning(f"No usable frame for 5 s: {self.problem}")

    def _explain(self, reason: str) -> str:
        cause = self.assembler.tally.explanations.get(reason, "no colour image arrives")
        if reason not in _SUSPECTS:
            return cause
        role, kinds = _SUSPECTS[reason]
        likely = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if short_type(types[0]) in kinds
            and self._node.count_publishers(topic)
            and "/uncertainty/" not in topic
        ]
        advice = "Check world_frame, or set pose_topic"
        if role != "pose":
            advice = f"Publish on {self._subscriptions[role].topic}, or set {role}_topic"
        return (
            f"{cause}. {advice}. Likely topics: {', '.join(sorted(likely)) or 'none is published'}"
        )

    def figures(self, *later: Tally) -> dict[str, Any]:
        """The counts of frames, with the drops of later stages."""
        tally = self.assembler.tally
        dropped = sum((other.dropped.copy() for other in later), tally.dropped)
        figures = {"frames received": tally.received, "frames paired": tally.paired}
        if self.assembler.labels.received:
            figures["frames labelled"] = self.assembler.labels.paired
        figures["frames dropped"] = dropped.total()
        return figures | {f"frames dropped: {why}": count for why, count in dropped.items()}
