"""Map a TUM folder, a ROS 1 bag or a ROS 2 bag, played by our own player."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown

from magic_moments_ros.nodes.launching import (
    common_arguments,
    our_node,
    rviz_if_wanted,
    stop_on_failure,
)


def nodes(context):
    return [
        our_node(context, "active_mapping", "after_player", on_exit=Shutdown()),
        our_node(context, "player", on_exit=stop_on_failure),
        *rviz_if_wanted(context),
    ]


def generate_launch_description():
    bag = DeclareLaunchArgument("bag", description="The folder, ROS 1 bag or ROS 2 bag to play")
    return LaunchDescription([bag, *common_arguments(), OpaqueFunction(function=nodes)])
