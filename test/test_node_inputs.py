"""The running mapper with the drivers that robots have, and with broken ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")

from magic_moments_ros.srv import SaveMap
from rclpy.qos import qos_profile_sensor_data
from recordings import (
    MOUNT,
    WRITER,
    body_poses,
    compressed_depth,
    compressed_image,
    messages_of,
    new,
    on,
    png,
    pose_message,
    renamed,
    tf,
    without,
)
from robot import Robot

from magic_moments_ros.core.poses import inverse, pose_from
from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.io import load_map
from magic_moments_ros.io.message_writer import CAMERA_FRAME
from magic_moments_ros.io.transforms import T_BODY_OPTICAL
from magic_moments_ros.nodes.base import LATCHED

COLOR, DEPTH, INFO = "/color/image", "/depth/image", "/color/camera_info"


def current_map(ros):
    response = ros.call(SaveMap, "mapper/save_map")
    assert response.success, response.message
    return load_map(response.path)


def map_of(ros, messages, count, qos=None, **parameters):
    ros.start("mapper", **parameters)
    Robot(ros, messages, qos).wait_for_subscribers().send(messages)
    ros.wait_until_settled(count)
    return current_map(ros)


def test_best_effort_compressed_images_late_tf_and_a_latched_camera_info(ros, frames):
    messages = [[t, time + 4 * 10**8, m] for t, time, m in on(messages_of(frames), "/tf")]
    for frame in frames:
        header, later = (WRITER.header(frame.stamp + d, "/" + CAMERA_FRAME) for d in (0, 7_000_000))
        color = compressed_image(header, "rgb8; png compressed bgr8", png(frame.color[..., ::-1]))
        messages += [
            ["/cam/rgb/compressed", frame.stamp, color],
            [
                f"{DEPTH}/compressedDepth",
                frame.stamp,
                compressed_depth(later, frame.depth, "32FC1", "rvl"),
            ],
        ]
    info = on(messages_of(frames[:1]), INFO)
    calibration = Robot(ros, info, {INFO: LATCHED})
    calibration.send(info)
    best_effort = {topic: qos_profile_sensor_data for topic, _, _ in messages if topic != "/tf"}
    splat_map = map_of(
        ros, messages, len(frames), best_effort, ros_args=["-r", "color/image:=cam/rgb"]
    )
    assert mean_psnr(splat_map.gaussians, frames) > 27


def test_odometry_plus_an_extrinsic_and_a_mask(ros, frames):
    mask = np.arange(72)[:, None].repeat(96, 1) < 60
    with_body = [
        replace(f, depth=np.where(mask, f.depth, np.float32(0.2)), mask=mask) for f in frames
    ]
    messages = without(messages_of(with_body), "/tf")
    messages += [
        ["/odom", stamp, pose_message("odom", stamp, pose)] for stamp, pose in body_poses(frames)
    ]
    messages.append(tf(frames[0].stamp, ("base_link", CAMERA_FRAME, MOUNT), topic="/tf_static"))
    splat_map = map_of(ros, messages, len(frames), {"/tf_static": LATCHED})
    assert splat_map.world_frame == "odom"
    np.testing.assert_allclose(splat_map.T_body_camera, MOUNT, atol=1e-9)
    assert mean_psnr(splat_map.gaussians, with_body) > 27
    centres = splat_map.path[:, None, :3, 3]
    assert np.linalg.norm(splat_map.gaussians.means.numpy() - centres, axis=2).min() > 0.6


@pytest.mark.parametrize("clock", [False, True])
def test_a_bag_that_loops_and_ends(ros, frames, small_map, clock):
    lap = messages_of(frames)
    if clock:
        lap += [
            ["/clock", f.stamp, new("rosgraph_msgs/Clock", clock=WRITER.header(f.stamp, "").stamp)]
            for f in frames
        ]
    laps = [
        [topic, time + n * 12 * 10**8, message] for n in range(2) for topic, time, message in lap
    ]
    splat_map = map_of(ros, laps, 24, use_sim_time=clock)
    assert ros.figures("mapper")["frames paired"] == "24"
    assert len(splat_map.keyframes) <= len(frames)
    assert len(splat_map.gaussians) < 1.15 * len(small_map.gaussians)


def test_bad_frames_are_counted_and_leave_the_map_sound(ros, frames):
    messages = messages_of(frames)
    on(messages, COLOR)[2][2].data = np.zeros(5, np.uint8)
    on(messages, DEPTH)[4][2].encoding = "bayer"
    on(messages, "/tf")[6][2].transforms[0].transform.translation.x = float("nan")
    on(messages, DEPTH)[8][2].data = np.full(96 * 72, np.nan, np.float32).view(np.uint8)
    gaussians = map_of(ros, messages, len(frames)).gaussians
    figures = ros.figures("mapper")
    assert (figures["frames dropped: bad image"], figures["frames dropped: no pose"]) == ("2", "1")
    assert (figures["frames received"], int(figures["gaussians"])) == ("12", len(gaussians))
    assert mean_psnr(gaussians, frames) > 26


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda m: renamed(m, {COLOR: "/cam/rgb"}),
            ["no colour image", "/robot/color/image", "/robot/cam/rgb"],
        ),
        (
            lambda m: renamed(m, {DEPTH: "/cam/z"}),
            ["no depth image", "depth_topic", "/robot/cam/z"],
        ),
        (lambda m: m, [f"no TF chain from 'map' to '{CAMERA_FRAME}'", "starts at 'world'"]),
    ],
    ids=["colour", "depth", "TF"],
)
def test_one_warning_names_what_is_missing(ros, tmp_path, frames, spoil, words):
    messages = spoil(messages_of(frames, "world"))
    robot = Robot(ros, messages)
    with (tmp_path / "output").open("w") as log:
        ros.start("mapper", log)
    ros.figures("mapper")
    while ros.figures("mapper")["summary"] == "mapping":
        robot.send(messages)
    robot.send(messages)
    (warning,) = (line for line in (tmp_path / "output").read_text().splitlines() if "WARN" in line)
    for text in (
        warning,
        ros.figures("mapper")["summary"],
        ros.call(SaveMap, "mapper/save_map").message,
    ):
        assert all(word in text for word in words), text


def test_a_body_frame_leaves_a_named_cause_and_no_wrong_map(ros, frames):
    wrong = [
        replace(f, camera=f.camera.at(f.camera.T_world_camera @ inverse(T_BODY_OPTICAL)))
        for f in frames
    ]
    ros.start("mapper")
    Robot(ros, messages_of(wrong)).wait_for_subscribers().send(messages_of(wrong))
    ros.wait_for(lambda: "camera_axes to body" in ros.figures("mapper")["summary"], "the diagnosis")
    response = ros.call(SaveMap, "mapper/save_map")
    assert not response.success
    assert "camera_axes to body" in response.message


def test_a_corrected_path_moves_the_map_and_a_jump_of_odom_does_not(ros, frames):
    shift = pose_from((0.2, 0, 0), (0, 0, 0.02, 1))
    messages = without(messages_of(frames), "/tf")
    messages.append(tf(frames[0].stamp, ("base_link", CAMERA_FRAME, MOUNT), topic="/tf_static"))
    messages += [
        tf(t, ("map", "odom", np.eye(4)), ("odom", "base_link", pose))
        for t, pose in body_poses(frames)
    ]
    corrected = [
        pose_message("pose", stamp, shift @ pose) for stamp, pose in body_poses(frames)[::2]
    ]
    path = [
        [
            "/corrected_path",
            0,
            new("nav_msgs/Path", header=WRITER.header(0, "map"), poses=corrected),
        ]
    ]

    before = map_of(ros, messages, len(frames), {"/tf_static": LATCHED})
    jump = [tf(frames[-1].stamp + 10**8, ("map", "odom", shift))]
    slam = Robot(ros, jump + path).wait_for_subscribers()
    slam.send(jump)
    slam.wait_for_subscribers()
    np.testing.assert_array_equal(current_map(ros).gaussians.means, before.gaussians.means)

    slam.send(path)
    ros.wait_for(
        lambda: np.allclose(current_map(ros).path, shift @ before.path, atol=1e-6), "the move"
    )
    moved = [replace(f, camera=f.camera.at(shift @ f.camera.T_world_camera)) for f in frames]
    assert mean_psnr(current_map(ros).gaussians, moved) > 27


@pytest.mark.parametrize("preset", [False, True])
def test_a_path_of_camera_link_needs_its_preset_and_is_refused_without(ros, frames, preset):
    """As from RTAB-Map's example for a hand-held RealSense."""
    shift = pose_from((0.2, 0, 0), (0, 0, 0, 1))
    links = [(f.stamp, f.camera.T_world_camera @ inverse(T_BODY_OPTICAL)) for f in frames]
    messages = without(messages_of(frames), "/tf")
    messages.append(
        tf(frames[0].stamp, ("camera_link", CAMERA_FRAME, T_BODY_OPTICAL), topic="/tf_static")
    )
    messages += [tf(t, ("map", "odom", np.eye(4)), ("odom", "camera_link", p)) for t, p in links]
    poses = [pose_message("pose", stamp, shift @ pose) for stamp, pose in links]
    path = [
        ["/corrected_path", 0, new("nav_msgs/Path", header=WRITER.header(0, "map"), poses=poses)]
    ]
    file = yaml.safe_load((Path(__file__).parents[1] / "config/realsense.yaml").read_text())
    parameters = {"body_frame": file["/**"]["ros__parameters"]["body_frame"]} if preset else {}

    before = map_of(ros, messages, len(frames), {"/tf_static": LATCHED}, **parameters)
    robot = Robot(ros, path).wait_for_subscribers()
    robot.send(path)
    if preset:
        ros.wait_for(lambda: np.allclose(current_map(ros).path, shift @ before.path), "the move")
    else:
        summary = ros.wait_for(
            lambda: "ignored" in (text := ros.figures("mapper")["summary"]) and text, "the refusal"
        )
        assert all(words in summary for words in ("120°", "body_frame", "camera_link"))
        np.testing.assert_array_equal(current_map(ros).path, before.path)
