"""What the launch files share. Any setting may be given to them as `name:=value`.

`ros2 launch` runs on the system's Python, so this imports none of our dependencies.
"""

import atexit
import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext
from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

_PACKAGE = "magic_moments_ros"
_SAVING_TIME = "30"  # s that launch waits after Ctrl-C, so that a large map is saved
_PARAMETERS = "ros__parameters"


def _shared(*parts: str) -> Path:
    return Path(get_package_share_directory(_PACKAGE), *parts)


def _switch(name: str, default: str, meaning: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(
        name, default_value=default, choices=["true", "false"], description=meaning
    )


def common_arguments() -> list[DeclareLaunchArgument]:
    return [
        _switch("rviz", "true", "Start RViz"),
        DeclareLaunchArgument(
            "params_file",
            default_value="default",
            description="A parameter file, or a preset: tum, realsense, zed, azure_kinect, gazebo",
        ),
        DeclareLaunchArgument("namespace", default_value="", description="For all relative names"),
        _switch("namespace_tf", "false", "Put /tf, /tf_static and /diagnostics in the namespace"),
        _switch("use_sim_time", "false", "Follow /clock"),
    ]


def _read(name: str) -> dict[str, Any]:
    """A parameter file, by its path or by its name in config/."""
    for path in (_shared("config") / f"{name}.yaml", Path(name).expanduser()):
        if path.is_file():
            return dict(yaml.safe_load(path.read_text(encoding="utf-8-sig")) or {})
    raise FileNotFoundError(f"params_file {name} is neither a file nor a preset")


def _sections(tree: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from [value] if key == _PARAMETERS else _sections(value)


def _given_settings(context: LaunchContext) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, default in next(_sections(_read("default"))).items():
        if (text := context.launch_configurations.get(name)) is None:
            continue
        if text.startswith("[") and text.endswith("]"):
            given[name] = [float(number) for number in text[1:-1].split(",")]
        else:
            given[name] = text if isinstance(default, str) else yaml.safe_load(text)
    return given


def _as_rcl_takes(value: Any) -> Any:
    """rcl refuses a list that mixes whole numbers with others, such as [0.3, 0, 1]."""
    if isinstance(value, list) and not any(isinstance(item, bool) for item in value):
        with suppress(TypeError, ValueError):
            return [float(item) for item in value]  # PyYAML takes 1e-3 for text
    return value


def _parameters(context: LaunchContext, last_config: str = "") -> dict[str, Any]:
    """The user's file, overridden by the launch arguments and then by `last_config`.

    Merged here, since rcl lets an earlier file's 5000 win over a later file's 0.0.
    """
    tree = _read(context.launch_configurations["params_file"] or "default")
    overrides = _given_settings(context)
    overrides |= next(_sections(_read(last_config))) if last_config else {}
    tree.setdefault("/**", {}).setdefault(_PARAMETERS, {})
    for section in _sections(tree):
        section.update(overrides)
        section.update({name: _as_rcl_takes(value) for name, value in section.items()})
    return tree


def _node(context: LaunchContext, parameters: list[Any], **options: Any) -> Node:
    values = context.launch_configurations
    moved = ["tf", "tf_static", "diagnostics"] if values["namespace_tf"] == "true" else []
    return Node(
        namespace=values["namespace"] or None,
        parameters=[*parameters, *[{"use_sim_time": True}] * (values["use_sim_time"] == "true")],
        remappings=[(f"/{name}", name) for name in moved],
        output="screen",
        **options,
    )


def our_node(
    context: LaunchContext, executable: str, last_config: str = "", **options: Any
) -> Node:
    """`last_config` names a file in config/ that overrides the user's settings."""
    # JSON is YAML in which every string is quoted, so none is taken for a number or a switch.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml", delete=False) as file:
        json.dump(_parameters(context, last_config), file, ensure_ascii=False, indent=1)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    options |= {"package": _PACKAGE, "executable": executable, "sigterm_timeout": _SAVING_TIME}
    return _node(context, [file.name], **options)


def stop_on_failure(event: Any, _: LaunchContext) -> Shutdown | None:
    """For a node that ends when its work is done, while the others stay."""
    return Shutdown(reason=f"{event.process_name} failed") if event.returncode else None


def rviz_if_wanted(context: LaunchContext) -> list[Node]:
    if context.launch_configurations["rviz"] != "true":
        return []
    values = {k: v for section in _sections(_parameters(context)) for k, v in section.items()}
    frame = {"world_frame": ParameterValue(values.get("world_frame", "map"), value_type=str)}
    return [_node(context, [frame], package=_PACKAGE, executable="rviz")]
