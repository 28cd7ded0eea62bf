"""Giving Fast DDS enough shared memory for images, in a profile that suits its version."""

import os
import re
import shutil
from pathlib import Path

import psutil

Version = tuple[int, ...]

PROFILE = Path(__file__).with_name("fastdds.xml")
_POSES_BY_UDP = Path(__file__).with_name("fastdds_udp_poses.xml")
# Before it, a reader that names no port is given that of the host's first participant.
OWN_PORTS = (2, 14, 1)

OLD_VARIABLE, NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_SHARED_MEMORY = Path("/dev/shm")
_ROOM = 256 * 2**20  # bytes; a container's default of 64 MB would fill up
_LIBRARY = re.compile(r"(libfast(?:rtps|dds)\.so)((?:\.\d+)*)")


def fast_dds_version() -> Version:
    """Of the library that rclpy loads; empty with other middleware."""
    from rclpy.utilities import get_rmw_implementation_identifier

    get_rmw_implementation_identifier()  # it loads the middleware, which reads no profile yet
    for path in (Path(region.path) for region in psutil.Process().memory_maps()):
        if loaded := _LIBRARY.fullmatch(path.name):
            # In a wheel, the short name is a copy and no link.
            longest = max((one.name for one in path.parent.glob(f"{path.name}*")), key=len)
            return tuple(map(int, re.findall(r"\d+", longest.removeprefix(loaded[1]))))
    return ()


def variables_for(version: Version) -> tuple[str, ...]:
    """Those through which it takes a profile, the preferred one first."""
    return (NEW_VARIABLE, OLD_VARIABLE) if version >= (3,) else (OLD_VARIABLE,)


def profile_for(version: Version) -> Path:
    return _POSES_BY_UDP if version >= OWN_PORTS else PROFILE


def use_large_segment() -> None:
    """Before rclpy starts, and unless the user has a profile.

    The default segment holds less than one frame, so an image overwrites the small messages sent
    just before it, and those are sent again only after three seconds.
    """
    if _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free > _ROOM:
        variables = variables_for(version := fast_dds_version())
        if not any(map(os.environ.get, variables)):
            os.environ[variables[0]] = str(profile_for(version))
