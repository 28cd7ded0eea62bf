"""The launch files under the real `ros2 launch`, where there is one."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from recordings import messages_of, renamed, write_ros2

from magic_moments_ros.io import load_map

pytestmark = pytest.mark.skipif(
    not shutil.which("ros2"), reason="the ros2 command is not installed"
)


def keyframes_after(ros, tmp_path, file, *arguments, meanwhile=lambda: None):
    command = ["ros2", "launch", "magic_moments_ros", file, "rviz:=false", "namespace:=robot"]
    launch = subprocess.Popen([*command, *arguments], start_new_session=True)
    try:
        meanwhile()
        ros.wait_until_settled(12)
    finally:
        os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 0
    (saved,) = tmp_path.glob("magic_moments/*/map.ply")
    return load_map(saved).keyframes


def test_replay_applies_a_preset_and_settings_once(ros, tmp_path, frames):
    names = {"/color/image": "/camera/rgb/image_color", "/depth/image": "/camera/depth/image"}
    names["/color/camera_info"] = "/camera/rgb/camera_info"
    bag = write_ros2(tmp_path / "it's: [a] bag", renamed(messages_of(frames, "world"), names))
    settings = (
        "downscale:=2",
        "depth_scale:=2",
        "check_geometry:=false",
        "extrinsic:=[0,0,0,0,0,0,1]",
    )
    keyframes = keyframes_after(
        ros, tmp_path, "replay.launch.py", f"bag:={bag}", "params_file:=tum", *settings
    )
    assert keyframes[0].camera.size == (48, 36)
    assert float(keyframes[-1].depth.float().mean()) == pytest.approx(
        frames[-1].depth.mean() / 2, rel=0.02
    )


def test_mapping_takes_live_topics(ros, tmp_path, frames):
    def play():
        ros.start("player", bag=write_ros2(tmp_path / "bag", messages_of(frames)))

    (file := tmp_path / "my.yaml").write_text("/**: {ros__parameters: {view_distances: [0.3, 1]}}")
    keyframes = keyframes_after(
        ros,
        tmp_path,
        "mapping.launch.py",
        "use_sim_time:=true",
        f"params_file:={file}",
        "intrinsics:=[70, 71, 47, 35]",
        meanwhile=play,
    )
    assert keyframes[-1].stamp == frames[-1].stamp
    assert keyframes[-1].camera.intrinsics == (70, 71, 47, 35)


def test_explore_takes_the_robot_s_settings(ros, tmp_path):
    command = ["ros2", "launch", "magic_moments_ros", "explore.launch.py", "rviz:=false"]
    command += ["namespace:=robot", "namespace_tf:=true", f"out:={tmp_path / 'run'}", "rooms:=1"]
    command += ["image_width:=80", "workspace:=[1.5, -1, 0, 3, 1, 2]", "world_frame:=world"]
    launch = subprocess.Popen(command, start_new_session=True)
    try:
        ros.wait_for((tmp_path / "run/report.html").exists, "the report", 400)
    finally:
        os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(60) == 0
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert (report["done"], report["collisions"]) == (True, 0)
    assert all(1.45 < x < 3.05 and abs(y) < 1.05 for x, y, _ in report["trail"])
    assert load_map(report["map"]).world_frame == "world"
