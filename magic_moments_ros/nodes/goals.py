"""The planner's latched goal, which must not outlive the plan that it came from."""

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from magic_moments_ros.nodes.base import LATCHED


class LatchedPose:
    def __init__(self, node: Node, topic: str) -> None:
        self._node, self._topic, self._holds_one = node, topic, False
        self._publisher = node.create_publisher(PoseStamped, topic, LATCHED)

    def get_subscription_count(self) -> int:
        return int(self._publisher.get_subscription_count())

    def publish(self, pose: PoseStamped) -> None:
        self._publisher.publish(pose)
        self._holds_one = True

    def withdraw(self) -> None:
        """No pose means none, so the publisher itself is replaced: its history goes with it."""
        if self._holds_one:
            self._node.destroy_publisher(self._publisher)
            self._publisher = self._node.create_publisher(PoseStamped, self._topic, LATCHED)
            self._holds_one = False
