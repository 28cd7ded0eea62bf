"""The nodes as processes, with a bag replayed into them and every service called over DDS."""

import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")

from geometry_msgs.msg import PoseArray, PoseStamped
from magic_moments_ros.srv import LoadMap, NextBestView, RenderVariance, SaveMap, ScoreViews
from nav_msgs.msg import OccupancyGrid
from recordings import MOUNT, messages_of, write_ros2, write_tum
from robot import Robot
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import SetBool, Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from magic_moments_ros.core import render
from magic_moments_ros.core.poses import inverse, pose_from
from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.io import load_map, open_recording, save_map
from magic_moments_ros.io.images import decode_message
from magic_moments_ros.io.messages import stamp_of, transform_of
from magic_moments_ros.io.transforms import pose_of
from magic_moments_ros.nodes.base import LATCHED, MESSAGES
from magic_moments_ros.nodes.harness import Harness
from magic_moments_ros.planning import plan_views, score_views
from magic_moments_ros.settings import InputSettings
from magic_moments_ros.sim import walk, walk_frames

RENDER = RenderVariance, "uncertainty/render_variance"
SCORE = ScoreViews, "planner/score_views"
CHOOSE = NextBestView, "planner/next_best_view"
SAVE, LOAD = (SaveMap, "mapper/save_map"), (LoadMap, "mapper/load_map")
RESET, PAUSE = (Trigger, "mapper/reset"), (SetBool, "mapper/pause")
IMAGES = dict.fromkeys(("color_variance", "depth_variance", "coverage", "depth"), "32FC1")
IMAGES |= dict.fromkeys(("color", "color_variance_viz", "depth_variance_viz"), "rgb8")


def pose_array(poses, frame="map"):
    return PoseArray(header=MESSAGES.header(0, frame), poses=[MESSAGES.pose(p) for p in poses])


def pose_of_message(pose):
    return pose_of(transform_of(pose.position, pose.orientation))


def succeeded(ros, service, **fields):
    response = ros.call(*service, **fields)
    assert response.success, response.message
    return response


def refusal(ros, service, **fields):
    response = ros.call(*service, **fields)
    assert not response.success
    return response.message


@pytest.fixture
def candidates(flat):
    return [walk(flat, 36)[index] for index in (5, 24, 14)]


@pytest.fixture
def saved(tmp_path, small_map):
    return save_map(small_map, tmp_path / "earlier/map.ply")


def test_a_replayed_bag_gives_a_map_variance_for_every_frame_and_a_next_view(ros, tmp_path, flat):
    frames = list(walk_frames(flat, 90))[:40]
    with (tmp_path / "output").open("w") as log:
        nodes = ros.start("active_mapping", log)
    for service in (RENDER, SCORE, CHOOSE, SAVE):
        assert "no map yet" in refusal(ros, service)
    images = {name: ros.collect(Image, f"uncertainty/{name}") for name in IMAGES}
    infos = ros.collect(CameraInfo, "uncertainty/camera_info")
    clouds = ros.collect(PointCloud2, "mapper/cloud", LATCHED)
    markers = ros.collect(MarkerArray, "planner/candidates", LATCHED)
    player = ros.start("player", bag=write_ros2(tmp_path / "bag", messages_of(frames)))
    ros.wait_until_settled(len(frames))
    assert player.wait(30) == 0

    for name, encoding in IMAGES.items():
        stamps = [stamp_of(image.header) for image in images[name]]
        assert len(stamps) > 20
        assert stamps == [frame.stamp for frame in frames[-len(stamps) :]]
        last = images[name][-1]
        assert (last.encoding, last.width, last.header.frame_id) == (
            encoding,
            320,
            "camera_optical_frame",
        )
    np.testing.assert_allclose(infos[-1].k, frames[0].camera.K.ravel())

    splat_map = load_map(succeeded(ros, SAVE).path)
    assert mean_psnr(splat_map.gaussians, frames[::5]) > 28
    choice = succeeded(ros, CHOOSE, count=3)
    assert (len(choice.views.poses), choice.views.header.frame_id, choice.done) == (3, "map", False)
    assert choice.utilities[0] == max(choice.utilities) > 0
    seen = succeeded(ros, SCORE, candidates=pose_array(splat_map.path))
    assert choice.scores[0] > 2 * max(seen.scores)
    best = ros.collect(PoseStamped, "planner/best_view", LATCHED)
    assert ros.wait_for(lambda: best, "the best view")[-1].pose == choice.views.poses[0]
    names = [
        (marker.ns, marker.id) for marker in ros.wait_for(lambda: markers, "markers")[-1].markers
    ]
    assert len(names) == len(set(names))
    assert {name for name, _ in names} >= {"", "candidates", "best", "terms"}

    goals = ros.collect(PoseStamped, "planner/goal_pose", LATCHED)
    goal = ros.wait_for(lambda: goals, "the goal")[-1].pose
    assert (goal.position.x, goal.orientation.x) == pytest.approx((best[-1].pose.position.x, 0))
    grids = ros.collect(OccupancyGrid, "planner/occupancy", LATCHED)
    grid = ros.wait_for(lambda: grids, "the grid")[-1]
    assert (set(grid.data), len(grid.data)) == ({-1, 0, 100}, grid.info.width * grid.info.height)

    cloud = clouds[-1]
    points = np.frombuffer(cloud.data, [(field.name, "f4") for field in cloud.fields])
    assert cloud.width == len(points) > 10_000
    assert 0 < np.median(points["z"]) < 2.6
    assert (points["variance"] > 0).all()
    assert 0 < points["rgb"].copy().view("u4").max() < 2**24

    assert ros.stop(nodes) == 0
    assert "Traceback" not in (tmp_path / "output").read_text()


def test_a_real_tum_sequence(ros, data):
    ros.start("active_mapping")
    variances = ros.collect(Image, "uncertainty/depth_variance")
    ros.start("player", bag=data / "rgbd/tum_fr1_xyz", rate=2.5)
    ros.wait_until_settled(66)
    assert len(variances) > 55
    frames = open_recording(data / "rgbd/tum_fr1_xyz", InputSettings(downscale=2)).frames()
    assert mean_psnr(load_map(succeeded(ros, SAVE).path).gaussians, frames) > 20.5
    assert succeeded(ros, CHOOSE).scores[0] > 0


def test_separate_processes_give_the_library_s_answers(ros, saved, candidates):
    splat_map = load_map(saved)
    expected = score_views(splat_map.gaussians, splat_map.camera, candidates)
    plan = plan_views(splat_map)
    ros.start("mapper", initial_map=saved)
    ros.start("uncertainty")
    for _ in ("late", "restarted"):
        planner = ros.start("planner")
        ros.wait_for(lambda: ros.call(*CHOOSE).success, "the planner to get the map")
        scored = succeeded(ros, SCORE, candidates=pose_array(candidates))
        assert (list(scored.scores), scored.best) == (pytest.approx(expected, rel=1e-3), 1)
        assert list(succeeded(ros, CHOOSE).gains) == pytest.approx(plan.gains[plan.best], rel=1e-3)
        assert ros.stop(planner, signal.SIGTERM) == 0
        ros.wait_for(
            lambda: not ros.node.count_subscribers("/robot/mapper/snapshot") > 1, "its exit"
        )

    camera = splat_map.camera.resized(50, 40).at(candidates[2])
    request = {
        "pose": PoseStamped(header=MESSAGES.header(0, "map"), pose=MESSAGES.pose(candidates[2])),
        "camera_info": CameraInfo(width=50, height=40, k=camera.K.ravel()),
    }
    ros.wait_for(lambda: ros.call(*RENDER).success, "the uncertainty node to get the map")
    for variance in ("rendering", "total", "reducible"):
        response = succeeded(ros, RENDER, variance=variance, **request)
        view = render(splat_map.gaussians, camera, variance).arrays()
        view |= {"color_variance": view["color_variance"].mean(2), "color": view["color"] * 255}
        for name, image in view.items():
            error = np.abs(decode_message(getattr(response, name)) - image)
            assert np.nanmean(error) < (0.3 if name == "color" else 1e-5)

    succeeded(ros, RESET)
    ros.wait_for(lambda: "no map yet" in ros.call(*RENDER).message, "the reset to spread")


def test_requests_in_other_frames_and_bad_requests(ros, saved, candidates):
    ros.start("active_mapping", initial_map=saved)
    plain = succeeded(ros, SCORE, candidates=pose_array(candidates, ""))
    T_map_table = pose_from((1, 2, 0.5), (0, 0, 1, 1))
    moved = pose_array([inverse(T_map_table) @ pose for pose in candidates], "table")
    assert "no TF chain from 'map' to 'table'" in refusal(ros, SCORE, candidates=moved)
    ros.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(
        MESSAGES.tf(0, [("map", "table", T_map_table)])
    )
    ros.wait_for(lambda: ros.call(*SCORE, candidates=moved).success, "TF")
    assert list(succeeded(ros, SCORE, candidates=moved).scores) == pytest.approx(
        plain.scores, rel=1e-3
    )

    second = succeeded(ros, CHOOSE, candidates=moved, rejected=pose_array(candidates[1:2]))
    assert list(second.scores) == pytest.approx(plain.scores[2:], rel=1e-3)
    assert succeeded(ros, CHOOSE, candidates=moved, rejected=moved).done

    broken = pose_array(candidates)
    broken.poses[2].position.x = float("nan")
    assert "pose 2" in refusal(ros, SCORE, candidates=broken)
    assert "0 candidates" in refusal(ros, SCORE)
    assert "10000" in refusal(ros, SCORE, candidates=PoseArray(poses=broken.poses[:1] * 10_001))
    assert "reducible" in refusal(ros, RENDER, variance="most")
    assert "uncalibrated" in refusal(ros, RENDER, camera_info=CameraInfo(width=9, height=9))
    huge = CameraInfo(width=10**6, height=10**6, k=np.eye(3).ravel())
    assert "4096" in refusal(ros, CHOOSE, camera_info=huge)
    assert "at least 1" in refusal(ros, CHOOSE, count=-1)
    assert succeeded(ros, RENDER).color.width == 96


def test_a_ground_robot_gets_base_goals_and_its_rejections_hold(ros, tmp_path, small_map):
    saved = save_map(replace(small_map, T_body_camera=MOUNT), tmp_path / "driven.ply")
    ros.start("active_mapping", initial_map=saved, motion="ground", travel_scale=100)
    markers = ros.collect(MarkerArray, "planner/candidates", LATCHED)
    first = succeeded(ros, CHOOSE)
    view, goal = (pose_of_message(poses.poses[0]) for poses in (first.views, first.goals))
    np.testing.assert_allclose((goal @ MOUNT)[:3, 3], view[:3, 3], atol=1e-6)
    np.testing.assert_allclose(pose_of_message(first.route.poses[-1].pose), goal, atol=1e-6)
    assert first.utilities[0] == pytest.approx(
        first.gains[0] / (1 + first.path_lengths[0] / 100), rel=0.01
    )
    label = f"gain:{first.gains[0]:.3g}\npath:{first.path_lengths[0]:.2f}m"
    ros.wait_for(lambda: any(label in m.text for one in markers for m in one.markers), "the label")

    second = succeeded(ros, CHOOSE, rejected=first.views)
    assert succeeded(ros, CHOOSE).views.poses == second.views.poses != first.views.poses
    succeeded(ros, RESET)
    succeeded(ros, LOAD, path=str(saved))
    assert succeeded(ros, CHOOSE).views.poses == first.views.poses

    newest = small_map.keyframes[-1].stamp
    succeeded(ros, CHOOSE, not_before=MESSAGES.header(newest, "").stamp)
    assert "0.500 s" in refusal(
        ros, CHOOSE, not_before=MESSAGES.header(newest + 5 * 10**8, "").stamp
    )


def test_the_manual_s_loop_ends_when_the_robot_can_reach_nothing(ros, saved):
    page = (Path(__file__).parents[1] / "docs/exploration.md").read_text(encoding="utf-8")
    program = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    program += "rclpy.init(); explore(rclpy.create_node('loop'), lambda *poses: print(*poses))"
    ros.start("active_mapping", initial_map=saved, proposals=8, robot_radius=2)
    command = [sys.executable, "-c", program, "--ros-args", "-r", "__ns:=/robot"]
    offers = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert len(offers) > 3
    assert succeeded(ros, CHOOSE).done


def test_saving_loading_pausing_and_resetting(ros, tmp_path, saved, frames, small_map):
    ros.start("mapper")
    robot = Robot(ros, messages_of(frames)).wait_for_subscribers()
    succeeded(ros, PAUSE, data=True)
    robot.send(messages_of(frames[:3]))
    ros.wait_for(lambda: ros.figures("mapper").get("frames dropped: paused") == "3", "the drops")
    assert "no map yet" in refusal(ros, SAVE)
    succeeded(ros, PAUSE, data=False)
    robot.send(messages_of(frames[:3]))
    ros.wait_until_settled(6)

    earlier = saved.read_bytes()
    assert "set overwrite" in refusal(ros, SAVE, path=str(saved))
    assert "must end in .ply" in refusal(
        ros, SAVE, path=str(tmp_path / "notes.txt"), overwrite=True
    )
    assert saved.read_bytes() == earlier
    for _ in range(2):
        assert succeeded(ros, SAVE, path=str(tmp_path / "mine")).path == str(
            tmp_path / "mine/map.ply"
        )

    def gaussians():
        return len(load_map(succeeded(ros, SAVE).path).gaussians)

    own = gaussians()
    (tmp_path / "cut.ply").write_bytes(earlier[:9000])
    assert "truncated" in refusal(ros, LOAD, path=str(tmp_path / "cut.ply"))
    assert gaussians() == own
    succeeded(ros, LOAD, path=str(saved))
    assert gaussians() == len(small_map.gaussians) != own
    succeeded(ros, RESET)
    assert "no map yet" in refusal(ros, SAVE)
    runs = sorted(len(load_map(run).gaussians) for run in (tmp_path / "magic_moments").iterdir())
    assert runs == [own, len(small_map.gaussians)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_map_outlives_the_node_and_mapping_resumes(ros, tmp_path, frames, how):
    mapper = ros.start("mapper", autosave_period=0.5 if how == signal.SIGKILL else 1000)
    robot = Robot(ros, messages_of(frames)).wait_for_subscribers()
    robot.send(messages_of(frames[:6]))
    ros.wait_until_settled(6)
    if how == signal.SIGKILL:
        ros.wait_for(lambda: ros.figures("mapper")["saved to"], "an autosave")
    assert ros.stop(mapper, how) == (0 if how == signal.SIGINT else -how)
    (first,) = tmp_path.glob("magic_moments/*/map.ply")
    content, kept = first.read_bytes(), len(load_map(first).keyframes)

    with Harness("/second_run") as again:
        again.start("mapper", initial_map=first)
        again.figures("mapper")
        Robot(again, messages_of(frames)).wait_for_subscribers().send(messages_of(frames[6:]))
        again.wait_until_settled(6)
    (second,) = set(tmp_path.glob("magic_moments/*/map.ply")) - {first}
    assert first.read_bytes() == content
    assert len(load_map(second).keyframes) > kept > 0


def test_two_namespaced_robots_do_not_mix(ros, tmp_path, frames):
    inverted = [replace(frame, color=255 - frame.color) for frame in frames[6:]]
    own_tf = ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
    with Harness("/other") as other:
        pairs = {ros: frames[:6], other: inverted}
        for index, (robot, sequence) in enumerate(pairs.items()):
            sequence = [replace(f, stamp=frames[i].stamp) for i, f in enumerate(sequence)]
            robot.start("active_mapping", ros_args=own_tf)
            robot.start("player", ros_args=own_tf, bag=write_tum(tmp_path / f"{index}", sequence))
        for robot, sequence in pairs.items():
            robot.wait_until_settled(6)
            assert mean_psnr(load_map(succeeded(robot, SAVE).path).gaussians, sequence) > 26


@pytest.mark.parametrize("delay", [0.6, 1.5])
def test_ctrl_c_during_start_up(ros, tmp_path, delay):
    with (tmp_path / "output").open("w") as log:
        nodes = ros.start("active_mapping", log)
    time.sleep(delay)
    assert ros.stop(nodes) == 0
    assert "Traceback" not in (tmp_path / "output").read_text()


@pytest.mark.parametrize(
    ("executable", "parameters", "cause"),
    [
        ("mapper", {"downscale": -3}, "downscale must be from 0 to 64"),
        ("uncertainty", {"variance": "most"}, "rendering, total, reducible"),
        ("mapper", {"color_topic": "no spaces"}, "not a valid topic"),
        ("simulator", {"mesh": "/no/such.glb"}, "does not exist"),
        ("planner", {"motion": "arm"}, "give region_of_interest"),
        ("player", {"bag": "/no/such/bag"}, "does not exist"),
    ],
)
def test_a_bad_parameter_gets_one_line(ros, tmp_path, executable, parameters, cause):
    with (tmp_path / "output").open("w") as log:
        assert ros.start(executable, log, **parameters).wait(200) == 1
    assert cause in (tmp_path / "output").read_text()
    assert "Traceback" not in (tmp_path / "output").read_text()


def test_a_list_of_mixed_numbers_in_a_parameter_file_is_explained(ros, tmp_path):
    (file := tmp_path / "my.yaml").write_text("/**: {ros__parameters: {start: [0.3, 0, 1]}}")
    with (tmp_path / "output").open("w") as log:
        assert ros.start("planner", log, ["--params-file", str(file)]).wait(200) == 1
    assert "write [0.3, 0.0, 1.0]" in (tmp_path / "output").read_text()
    assert "Traceback" not in (tmp_path / "output").read_text()


def test_no_kernel_compiles_once_the_nodes_are_ready(ros, tmp_path, frames, monkeypatch):
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with (tmp_path / "output").open("w") as log:
        nodes = ros.start("active_mapping", log)
    ros.collect(Image, "uncertainty/color")
    Robot(ros, messages_of(frames)).wait_for_subscribers().send(messages_of(frames))
    ros.wait_until_settled(len(frames))
    for variance in ("rendering", "total", "reducible"):
        succeeded(ros, RENDER, variance=variance)
        succeeded(ros, SCORE, variance=variance, candidates=pose_array([np.eye(4)] * 3))
    succeeded(ros, CHOOSE, count=2)
    ros.stop(nodes)
    before, after = (tmp_path / "output").read_text().split("Ready")
    assert "[cache]" in before
    assert "[cache]" not in after


def test_the_demo(ros, tmp_path):
    command = [sys.executable, "-m", "magic_moments_ros.nodes.demo", "--frames", "40"]
    command += ["--image-width", "80", "--rooms", "1"]
    subprocess.run([*command, "--out", tmp_path / "demo"], check=True, timeout=600)
    assert len(load_map(tmp_path / "demo").gaussians) > 20_000
    assert cv2.imread(str(tmp_path / "demo/overview.png")).std() > 30
    report = json.loads((tmp_path / "demo/explore/report.json").read_text())
    assert (report["done"], report["collisions"]) == (True, 0)
    assert report["distance"] > 3
    assert report["psnr"] > report["curves"]["psnr"][0] + 5
    assert len(load_map(report["map"]).keyframes) > 30
