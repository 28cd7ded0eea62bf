"""Map from live topics, or beside `ros2 bag play --clock`."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction, Shutdown

from magic_moments_ros.nodes.launching import common_arguments, our_node, rviz_if_wanted


def nodes(context):
    mapping = our_node(context, "active_mapping", on_exit=Shutdown())
    return [mapping, *rviz_if_wanted(context)]


def generate_launch_description():
    return LaunchDescription([*common_arguments(), OpaqueFunction(function=nodes)])
