"""`corrected_path` into corrections of the map, if it describes the body that we follow."""

from typing import Any

from nav_msgs.msg import Path

from magic_moments_ros.errors import InputError
from magic_moments_ros.io.capture import Capture
from magic_moments_ros.io.corrected_path import MAX_PATH_POSES, DisagreementError, PathFollower
from magic_moments_ros.io.messages import stamp_of, transform_of
from magic_moments_ros.nodes.base import BaseNode
from magic_moments_ros.nodes.camera_input import CameraInput
from magic_moments_ros.nodes.subscriptions import AdaptiveSubscription
from magic_moments_ros.nodes.trainer import Trainer


class LoopClosures:
    def __init__(self, node: BaseNode, camera: CameraInput, trainer: Trainer) -> None:
        self._node, self._camera, self._trainer = node, camera, trainer
        self.problem: str | None = None
        self._follower = PathFollower()
        self._camera_frame = ""
        self._refused: Any = None  # the header of the newest path, while it disagrees
        self._paths = AdaptiveSubscription(node, [("corrected_path", Path)], self._receive, 10)
        camera.listeners.append(self._record)
        node.every(1.0, self._look_again)

    def _record(self, capture: Capture) -> None:
        self._camera_frame = capture.color.frame_id
        self._follower.record(capture.stamp, capture.odometry.T_odom_body)
        self._follower.locate(capture.T_world_camera, capture.odometry)

    def _receive(self, path: Path) -> None:
        try:
            if len(path.poses) > MAX_PATH_POSES:
                raise InputError(f"it has more than {MAX_PATH_POSES} poses")
            stamps = [stamp_of(pose.header) for pose in path.poses]
            poses = [transform_of(p.pose.position, p.pose.orientation) for p in path.poses]
            self._follower.follow(stamps, poses, max(stamps, default=0) or stamp_of(path.header))
        except InputError as error:
            self._refuse(str(error))
        else:
            self._apply(path.header)

    def _look_again(self) -> None:
        """After a large closure, TF follows the path a moment later."""
        self._paths.adapt()
        if self._refused is not None:
            self._apply(self._refused)

    def _apply(self, header: Any) -> None:
        localizer, self._refused = self._camera.assembler.localizer, None
        try:
            T_world_path = self._camera.tf.frame_in(localizer.world_frame, header)
            self._follower.check(T_world_path)
        except DisagreementError as error:
            self._refused, camera = header, self._camera_frame
            self._refuse(
                f"{error} of '{localizer.body_of(camera)}'. Set body_frame to the frame that the "
                f"path follows; TF has {', '.join(localizer.tree.ancestry(camera))}"
            )
        except InputError as error:
            self._refuse(str(error))
        else:
            self.problem, follower = None, self._follower.frozen()
            self._trainer.submit(
                lambda mapper: mapper.correct(follower.corrections(mapper.stamps, T_world_path))
            )

    def _refuse(self, reason: str) -> None:
        is_news, self.problem = self.problem is None, f"corrected_path is ignored: {reason}"
        if is_news:
            self._node.get_logger().warning(self.problem, throttle_duration_sec=30)
