"""The checks of `doctor` on ROS 2 and its middleware. Their test call stays on this host."""

import os
import shutil
import site
import sys
from collections.abc import Iterator
from importlib import metadata, util
from pathlib import Path

from magic_moments_ros.cli.findings import Finding, import_failure
from magic_moments_ros.nodes.transport import (
    NEW_VARIABLE,
    OLD_VARIABLE,
    OWN_PORTS,
    PROFILE,
    fast_dds_version,
    use_large_segment,
    variables_for,
)

_MESSAGES = ("diagnostic_msgs", "nav_msgs", "sensor_msgs", "tf2_msgs", "visualization_msgs")
_BY_RCLPY = {"7": "jazzy", "9": "kilted"}  # its major version
_SCOPE = ("ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_DISCOVERY_SERVER")
_RECEIVE_LIMIT = Path("/proc/sys/net/core/rmem_max")
_RECEIVE_BUFFER = 10 * 2**20  # bytes
_FRAME = 640 * 480 * 3  # bytes
_BUILD = "`colcon build` and `source install/setup.bash`; or, without ROS, `make setup`"


def ros() -> Iterator[Finding]:
    yield (found := _distribution())
    if found.level != "ok":
        return
    if missing := [name for name in _MESSAGES if import_failure(f"{name}.msg")]:
        fix = "rosdep install --from-paths src --ignore-src; or, without ROS, `make setup`"
        yield Finding("messages", "problem", f"{', '.join(missing)} will not import", fix)
        return
    if missing := [name for name in ("ros2", "rviz2") if not shutil.which(name)]:
        detail = f"there is no {' or '.join(missing)} command; the nodes run without"
        yield Finding("ROS tools", "note", detail)
    yield from _middleware()
    if failure := import_failure("magic_moments_ros.srv"):
        yield Finding(
            "services", "problem", f"they are not built or not sourced: {failure}", _BUILD
        )
    else:
        yield _round_trip()


def _distribution() -> Finding:
    name = os.environ.get("ROS_DISTRO")
    if not name and util.find_spec("rclpy") is None:
        if scripts := sorted(Path("/opt/ros").glob("*/setup.bash")):
            return Finding(
                "ROS", "note", "it is installed, but not sourced", f"source {scripts[-1]}"
            )
        detail = "there is none; only the nodes need it"
        return Finding("ROS", "note", detail, "install ROS 2, or run `make setup` in the checkout")
    if failure := import_failure("rclpy.impl.implementation_singleton"):
        python = "Python {}.{}".format(*sys.version_info)
        fix = "source ROS, and make the virtual environment from its Python: /usr/bin/python3"
        return Finding("ROS", "problem", f"rclpy does not import in {python}: {failure}", fix)
    wheel = next(iter(metadata.distributions(name="ros-rclpy", path=site.getsitepackages())), None)
    if wheel and name:
        detail = f"{name} is sourced, and this environment has wheels of another ROS"
        return Finding("ROS", "problem", detail, "`make clean setup`, or open a shell without ROS")
    if wheel:
        name = _BY_RCLPY.get(wheel.version.partition(".")[0], "an unknown distribution")
        return Finding("ROS", "ok", f"{name}, from wheels (rclpy {wheel.version})")
    return Finding("ROS", "ok", name or "of an unknown distribution")


def _middleware() -> Iterator[Finding]:
    from rclpy.utilities import get_rmw_implementation_identifier

    name = get_rmw_implementation_identifier()
    scope = [f"{key}={os.environ[key]}" for key in _SCOPE if os.environ.get(key)]
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if domain.isdecimal() and int(domain) <= 232:
        yield Finding("DDS", "ok", ", ".join([name, f"domain {domain}", *scope]))
    else:
        yield Finding("DDS", "problem", f"ROS_DOMAIN_ID is {domain!r}", "set it to 0 to 101")
    if "fastrtps" in name or "fastdds" in name:
        yield _shared_memory()
    elif "cyclonedds" in name and _RECEIVE_LIMIT.exists():
        limit = int(_RECEIVE_LIMIT.read_text())
        if limit < _RECEIVE_BUFFER:
            detail = f"sockets buffer at most {limit} bytes, so images may be lost"
            fix = f"sudo sysctl -w net.core.rmem_max={_RECEIVE_BUFFER}"
            yield Finding("transport", "warning", detail, fix)


def _shared_memory() -> Finding:
    def profiles() -> dict[str, str]:
        return {key: os.environ[key] for key in (OLD_VARIABLE, NEW_VARIABLE) if key in os.environ}

    if not (own := profiles()):
        use_large_segment()
        for variable in profiles():
            fix = f"give it to your camera driver too: export {variable}={PROFILE}"
            return Finding("transport", "ok", "the nodes load a profile with room for images", fix)
        detail = "/dev/shm is too small for images, so they may be lost or late"
        return Finding("transport", "warning", detail, "free 256 MB; in Docker, --shm-size=1g")
    variable, path = own.popitem()
    if not Path(path).is_file():
        return Finding("transport", "problem", f"{variable} names no file", f"unset {variable}")
    version, profile = fast_dds_version(), Path(path).read_bytes()
    name, variables = f"Fast DDS {'.'.join(map(str, version))}", variables_for(version)
    if variable not in variables and variables[0] not in own:
        return Finding("transport", "warning", f"{name} ignores {variable}", f"set {variables[0]}")
    if version < OWN_PORTS and b"<udpv4/>" in profile:
        detail = f"{path} has readers without a port, which {name} leaves without messages"
        return Finding("transport", "problem", detail, f"use {PROFILE}")
    if b"segment_size" not in profile:
        detail = f"{path} keeps the small shared-memory segment, so images may be lost or late"
        return Finding("transport", "warning", detail, f"copy segment_size from {PROFILE}")
    return Finding("transport", "ok", f"{path} sets the shared-memory segment")


def _round_trip() -> Finding:
    """A service's answer the size of a frame, between two DDS participants."""
    import array

    from magic_moments_ros.nodes.harness import Harness, keep_traffic_private
    from magic_moments_ros.srv import RenderVariance

    def answer(_: object, response: RenderVariance.Response) -> RenderVariance.Response:
        response.color.data = array.array("B", bytes(_FRAME))
        return response

    keep_traffic_private()
    namespace = f"/doctor_{os.getpid()}"
    with Harness(namespace) as server, Harness(namespace) as asker:
        server.node.create_service(RenderVariance, "test", answer)
        client = asker.node.create_client(RenderVariance, "test")
        try:
            asker.wait_for(client.service_is_ready, "discovery", timeout=15)
            asker.wait_for(client.call_async(RenderVariance.Request()).done, "an image", timeout=15)
        except TimeoutError as error:
            fix = "let UDP through the firewall on this host, and unset your DDS profile"
            return Finding("services", "problem", f"they are built, but a test call {error}", fix)
    return Finding("services", "ok", "they are built, and a test call on this host was answered")
