"""The files that ROS reads."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from magic_moments_ros.settings.schema import describe
from tools.write_settings import SECTIONS

ROOT = Path(__file__).parents[1]
SOURCE = "\n".join(
    path.read_text(encoding="utf-8") for path in ROOT.glob("magic_moments_ros/nodes/*.py")
)


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_parameter_files_hold_valid_settings(path):
    values = yaml.safe_load(path.read_text(encoding="utf-8"))["/**"]["ros__parameters"]
    vectors = [one.name for _, _, group in SECTIONS for one in describe(group) if one.length]
    values |= {name: None for name in vectors if values.get(name) == ""}
    known = {name for _, _, group in SECTIONS for name in vars(group.among(values))}
    assert set(values) <= known


def test_package_xml_declares_every_ros_package_that_is_imported():
    declared = {element.text for element in ElementTree.parse(ROOT / "package.xml").getroot()}
    pattern = r"^\s*(?:from|import) (\w+_msgs|\w+_srvs|\w+_interfaces|rclpy|launch\w*|ament\w+)"
    imported = set(re.findall(pattern, SOURCE, re.MULTILINE))
    assert len(imported) > 10
    assert imported <= declared


def test_the_two_manifests_agree_on_the_version():
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert f'version = "{version}"' in (ROOT / "pyproject.toml").read_text()


def test_rviz_shows_topics_that_exist_with_a_matching_durability(ros):
    ros.start("active_mapping")
    ros.figures("planner")
    config = yaml.safe_load((ROOT / "rviz/mapping.rviz").read_text())
    topics = [d["Topic"] for d in config["Visualization Manager"]["Displays"] if "Topic" in d]
    assert len(topics) == 9
    for topic in topics:
        name = f"/robot/{topic['Value']}"
        (info,) = ros.wait_for(lambda name=name: ros.node.get_publishers_info_by_topic(name), name)
        assert info.qos_profile.durability.name == topic["Durability Policy"].upper().replace(
            " ", "_"
        )
