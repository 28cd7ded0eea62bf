"""The profile that the nodes give Fast DDS."""

import os
from xml.etree import ElementTree

import pytest

from magic_moments_ros.nodes import transport
from magic_moments_ros.nodes.transport import NEW_VARIABLE, OLD_VARIABLE, PROFILE


def parts_of(path):
    return [
        (part.tag.partition("}")[2], "".join(part.itertext()).split())
        for part in ElementTree.parse(path).getroot()
    ]


@pytest.mark.parametrize(
    ("version", "variable", "readers"),
    [
        ((2, 6, 10), OLD_VARIABLE, 0),
        ((2, 14, 0), OLD_VARIABLE, 0),
        ((2, 14, 1), OLD_VARIABLE, 3),
        ((3, 2, 3), NEW_VARIABLE, 3),
    ],
)
def test_only_a_version_that_gives_readers_their_own_port_gets_them(
    monkeypatch, tmp_path, version, variable, readers
):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(transport, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(transport, "_ROOM", 0)
    monkeypatch.setattr(transport, "fast_dds_version", lambda: version)
    transport.use_large_segment()
    assert list(os.environ) == [variable]
    parts = parts_of(os.environ[variable])
    assert parts[:2] == parts_of(PROFILE)
    assert [tag for tag, _ in parts[2:]] == ["data_reader"] * readers

    os.environ[variable] = "mine.xml"
    transport.use_large_segment()
    assert os.environ == {variable: "mine.xml"}


def test_the_version_is_that_of_the_library_in_use(ros):
    from rclpy.utilities import get_rmw_implementation_identifier

    version = transport.fast_dds_version()
    assert len(version) == 3 * ("fastrtps" in get_rmw_implementation_identifier())
    assert not version or version >= (2, 6)
