"""Let a simulated robot map a generated flat, or `mesh:=FILE`, by itself."""

from launch import LaunchDescription
from launch.actions import OpaqueFunction, Shutdown

from magic_moments_ros.nodes.launching import (
    common_arguments,
    our_node,
    rviz_if_wanted,
    stop_on_failure,
)


def nodes(context):
    return [
        our_node(context, "active_mapping", "after_player", on_exit=Shutdown()),
        our_node(context, "simulator", on_exit=stop_on_failure),
        *rviz_if_wanted(context),
    ]


def generate_launch_description():
    return LaunchDescription([*common_arguments(), OpaqueFunction(function=nodes)])
