"""What RViz is given: its config, the clouds and the markers."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")

from recordings import WRITER, compressed_image, messages_of, new, png, without
from robot import Robot
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from magic_moments_ros.core import Gaussians
from magic_moments_ros.evaluation.pictures import COLOR_SIGMA_RANGE, variance_picture
from magic_moments_ros.io.images import decode_message
from magic_moments_ros.io.message_writer import CAMERA_FRAME
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import LATCHED, MESSAGES
from magic_moments_ros.nodes.clouds import Surface
from magic_moments_ros.nodes.rviz import framing
from magic_moments_ros.nodes.visuals import markers_of
from magic_moments_ros.planning import plan_views

HEADER = MESSAGES.header(0, "map")


def table_of(cloud):
    return np.frombuffer(cloud.data, np.float32).reshape(cloud.width, len(cloud.fields))


def sheet(spacing, x, y, z):
    """Flat Gaussians over a level rectangle."""
    means = torch.cartesian_prod(
        torch.arange(*x, spacing), torch.arange(*y, spacing), torch.tensor([float(z)])
    )
    row = torch.tensor([0.6 * spacing, 0.6 * spacing, 1e-3, 1, 0, 0, 0, 0.9, 0.5, 0.5, 0.5, 0, 0])
    return torch.cat([means, row.expand(len(means), -1)], dim=1)


def test_a_cloud_covers_coarse_and_fine_surface_alike():
    rows = torch.cat([sheet(0.01, (0, 2), (0, 2), 0), sheet(0.1, (2, 4), (0, 2), 0)])
    rows[::1000, 0] = torch.nan
    points = table_of(Surface(SplatMap(Gaussians(rows)), 10_000).cloud(HEADER))[:, :3]
    assert 9900 < len(points) <= 10_000
    assert (points[:, 0] < 2).mean() == pytest.approx(0.5, abs=0.03)
    assert np.abs(points[:, 2]).max() < 1e-6
    probes = np.random.default_rng(0).uniform((0.1, 0.1, 0), (3.8, 1.8, 0), (2000, 3))
    assert KDTree(points).query(probes)[0].max() < 0.07


@pytest.mark.parametrize("seen", [0, 0.3, 4], ids="{} m of ceiling".format)
def test_the_cutaway_lacks_the_ceiling_and_nothing_else(seen):
    walls = [sheet(0.05, (0, 4), (y, y + 0.04), z) for y in (0, 4) for z in np.arange(0, 2.5, 0.05)]
    table = sheet(0.05, (1, 3), (1, 3), 0.8)
    levels = [sheet(0.05, (0, 4), (0, 4), 0), sheet(0.05, (0, seen), (0, 4), 2.55)]
    path = np.eye(4)[None] + np.diag([1.0], k=3)[[1, 2, 0, 3]]  # 1 m up
    surface = Surface(SplatMap(Gaussians(torch.cat([*walls, table, *levels])), path=path), 30_000)
    whole, cut = (
        table_of(cloud)[:, 2] for cloud in (surface.cloud(HEADER), surface.cutaway(HEADER))
    )
    assert (cut < 2.3).sum() == (whole < 2.3).sum()
    assert cut.max() < 2.5
    assert (len(cut) < len(whole)) == (seen > 0)


def test_map_variance_has_the_pictures_colours(small_map):
    surface = Surface(replace(small_map, path=small_map.path[:0]), 5000)
    expected = variance_picture(table_of(surface.cloud(HEADER))[None, :, 4], COLOR_SIGMA_RANGE)[0]
    packed = table_of(surface.cutaway_variance(HEADER))[:, 3:].copy().view(np.uint8)
    np.testing.assert_array_equal(packed[:, 2::-1], expected)
    assert len(np.unique(expected, axis=0)) > 20
    assert Surface(SplatMap(Gaussians.empty()), 5000).cutaway_variance(HEADER).width == 0


def test_markers_clear_all_others_and_the_brightest_candidate_has_most_utility(small_map):
    plan = plan_views(small_map, count=3)
    assert plan.scores.argmax() != plan.utilities.argmax()
    clearing, candidates, *_ = markers_of(plan, small_map, HEADER).markers
    assert (clearing.action, clearing.ns) == (Marker.DELETEALL, "")
    brightest = np.argmax([color.r + color.g + color.b for color in candidates.colors])
    apex = candidates.points[brightest]
    assert [apex.x, apex.y, apex.z] == pytest.approx(plan.candidates[plan.best[0]][:3, 3])


@given(seed=st.integers(0, 1000), size=st.floats(0.5, 80))
def test_the_first_view_shows_a_map_of_any_size_and_place(seed, size):
    random = np.random.default_rng(seed)
    points = random.normal(0, 50, 3) + random.random((2000, 3)) * (
        size,
        size * random.random(),
        2.5,
    )
    view = {"Yaw": 4.4, "Pitch": 1.1, "Distance": 10}
    back = np.array([np.cos(4.4) * np.cos(1.1), np.sin(4.4) * np.cos(1.1), np.sin(1.1)])
    sights = framing(points, view)[1] + 10 * back - points
    right = np.cross([0, 0, 1], back) / np.cos(1.1)
    slopes = np.abs(sights @ np.array([right, np.cross(back, right)]).T) / (sights @ back)[:, None]
    assert slopes.max() < np.tan(np.pi / 8)  # RViz sees 45° from top to bottom
    assert size < 15 or slopes.max() > 0.25


def test_a_frame_found_at_run_time_and_colour_that_comes_compressed(
    ros, tmp_path, frames, monkeypatch
):
    """In RViz's place stands a program that notes the config that it is given."""
    starts, program = tmp_path / "starts", tmp_path / "rviz2"
    program.write_text(
        f"#!{sys.executable}\nimport json, sys, time\n"
        f"notes = open({str(starts)!r}, 'a')\n"
        "print(json.dumps(open(sys.argv[2]).read()), file=notes, flush=True)\n"
        "time.sleep(600)\n"
    )
    program.chmod(0o755)
    starts.touch()
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("AMENT_PREFIX_PATH", sys.prefix, prepend=":")

    def managers():
        texts = map(json.loads, starts.read_text().splitlines())
        return [yaml.safe_load(text)["Visualization Manager"] for text in texts]

    messages = without(messages_of(frames), "/tf", "/color/image")
    for frame in frames:
        header, pose = (
            WRITER.header(frame.stamp, CAMERA_FRAME),
            WRITER.pose(frame.camera.T_world_camera),
        )
        color = compressed_image(header, "rgb8; png compressed bgr8", png(frame.color[..., ::-1]))
        pose = new("geometry_msgs/PoseStamped", header=WRITER.header(frame.stamp, "vio"), pose=pose)
        messages += [["/color/image/compressed", frame.stamp, color], ["/pose", frame.stamp, pose]]
    ros.start("active_mapping", max_wait=0.3)
    rviz = ros.start("rviz")
    pictures = ros.collect(Image, "uncertainty/camera_viz")
    robots = ros.collect(MarkerArray, "mapper/robot", LATCHED)
    links = ros.collect(TFMessage, "/tf_static", LATCHED)
    Robot(ros, messages).wait_for_subscribers().send(messages)

    ros.wait_for(lambda: links and len(managers()) == 2, "RViz to start again")
    assert [one["Global Options"]["Fixed Frame"] for one in managers()] == ["map", "vio"]
    target = "vio", managers()[1]["Views"]["Current"]["Target Frame"]
    assert target in [(link.header.frame_id, link.child_frame_id) for link in links[-1].transforms]
    ros.wait_for(lambda: len(pictures) == len(frames), "the pictures")
    np.testing.assert_array_equal(decode_message(pictures[-1]), frames[-1].color)

    def drawn_at():
        apex = robots[-1].markers[0].points[0]
        return [apex.x, apex.y, apex.z]

    place = frames[-1].camera.T_world_camera[:3, 3]
    ros.wait_for(lambda: robots and np.allclose(drawn_at(), place), "the robot's last pose")
    assert ros.stop(rviz) == 0
