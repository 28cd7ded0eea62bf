"""The lines and the program in docs/client.md, and parameters, against the running nodes."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")

from magic_moments_ros.srv import NextBestView, RenderVariance
from rcl_interfaces.srv import (
    DescribeParameters,
    GetParameters,
    ListParameters,
    SetParametersAtomically,
)
from rclpy.parameter import Parameter

from magic_moments_ros.io import load_map, save_map
from magic_moments_ros.nodes.base import message_type
from tools.write_settings import SECTIONS

PAGE = (Path(__file__).parents[1] / "docs/client.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def nodes(ros, small_map, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    ros.start("active_mapping", initial_map=save_map(small_map, tmp_path / "map.ply"))
    ros.figures("mapper")
    return ros


def fill(message, values):
    """As `ros2 service call` does; a field of the wrong name or type raises."""
    for name, value in values.items():
        if isinstance(value, dict):
            fill(getattr(message, name), value)
            continue
        if inner := re.fullmatch(
            r"sequence<(\w+)/(\w+)>", message.get_fields_and_field_types()[name]
        ):
            value = [fill(message_type(f"{inner[1]}/msg/{inner[2]}")(), item) for item in value]
        setattr(message, name, value)
    return message


def set_parameters(ros, node, **values):
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    service = f"{node}/set_parameters_atomically"
    return ros.call(SetParametersAtomically, service, parameters=parameters).result


def type_in(ros, line):
    _, noun, _, name, *rest = words = shlex.split(line)
    if shutil.which("ros2"):
        words[3] = f"/robot{name}"
        words += ["--no-daemon", "--spin-time", "3"] * (noun == "param")
        output = subprocess.check_output(words, text=True, timeout=120)
        assert "success=True" in output or "successful" in output, output[-500:]
    elif noun == "param":
        result = set_parameters(ros, name[1:], **{rest[0]: yaml.safe_load(rest[1])})
        assert result.successful, result.reason
    else:
        kind, values = message_type(rest[0]), yaml.safe_load("".join(rest[1:])) or {}
        request = fill(kind.Request(), values)
        response = ros.call(kind, name[1:], **{key: getattr(request, key) for key in values})
        assert response.success, response.message


def test_the_page_s_program_and_lines(nodes, small_map, tmp_path):
    (program,) = blocks("python")
    command = [sys.executable, "-c", program, "--ros-args", "-r", "__ns:=/robot"]
    output = subprocess.check_output(command, text=True, timeout=180)
    *position, sigma = map(float, re.findall(r"-?\d+\.\d+", output))
    best = nodes.call(NextBestView, "planner/next_best_view").views.poses[0].position
    assert position == pytest.approx([best.x, best.y, best.z], abs=0.01)
    assert 0 < sigma < 1

    lines = re.split(r"(?m)^(?=ros2 )", "".join(blocks("sh")))[1:]
    assert len(lines) >= 10
    for line in lines:
        type_in(nodes, line)
    assert len(load_map(tmp_path / "kitchen.ply").gaussians) == len(small_map.gaussians)
    assert "the reducible" in nodes.call(RenderVariance, "uncertainty/render_variance").message


def test_parameters_describe_themselves_and_refuse_what_is_wrong(nodes):
    names = nodes.call(ListParameters, "mapper/list_parameters").result.names
    answer = nodes.call(DescribeParameters, "mapper/describe_parameters", names=names)
    described = {one.name: one for one in answer.descriptors if one.description}
    assert set(names) - set(described) <= {"use_sim_time", "start_type_description_service"}
    assert described["max_depth"].floating_point_range[0].from_value == 0.1
    assert described["intrinsics"].additional_constraints == "4 numbers"
    assert described["world_frame"].read_only
    assert not described["max_depth"].read_only

    for wrong in ({"max_depth": -1}, {"max_depth": "far"}, {"max_skew": None}, {"seed": 1}):
        result = set_parameters(nodes, "mapper", cloud_points=7, **wrong)
        assert not result.successful
        assert next(iter(wrong)) in result.reason
    (points,) = nodes.call(GetParameters, "mapper/get_parameters", names=["cloud_points"]).values
    assert points.integer_value == 100_000
    assert set_parameters(nodes, "mapper", max_depth=5, steps_per_frame=2).successful

    assert "region_of_interest" in set_parameters(nodes, "planner", motion="arm").reason
    assert set_parameters(nodes, "planner", workspace=[90, 90, 90, 91, 91, 91]).successful
    assert not nodes.call(NextBestView, "planner/next_best_view").views.poses
    assert set_parameters(nodes, "planner", workspace="[90, 90.5, 90, 91, 91, 91]").successful
    assert "6 numbers" in set_parameters(nodes, "planner", workspace="0").reason
    assert set_parameters(nodes, "planner", workspace="").successful
    assert nodes.call(NextBestView, "planner/next_best_view").views.poses


def test_live_names_are_settings():
    for _, _, group in SECTIONS:
        assert set(group.live) <= set(vars(group()))
