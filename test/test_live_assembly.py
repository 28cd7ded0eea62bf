"""Frame assembly as the nodes drive it: messages one by one, with a clock."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import WRITER, assert_same_frames, messages_of, on, without

from magic_moments_ros.core.frame import Odometry
from magic_moments_ros.core.poses import pose_from
from magic_moments_ros.io.assembly import FrameAssembler
from magic_moments_ros.io.corrected_path import DisagreementError, PathFollower
from magic_moments_ros.io.messages import feed
from magic_moments_ros.io.transforms import transform_from
from magic_moments_ros.settings import InputSettings

ROLES = {
    "/tf": "tf",
    "/color/image": "color",
    "/depth/image": "depth",
    "/color/camera_info": "color_info",
}


def play(messages):
    assembler, captures = FrameAssembler(InputSettings(), live=True), []
    for topic, time, message in sorted(messages, key=lambda entry: entry[1]):
        feed(assembler, ROLES[topic], message, time / 1e9)
        captures += assembler.ready(time / 1e9)
    return assembler, [capture.frame() for capture in captures]


@given(delays=st.fixed_dictionaries({topic: st.integers(0, 3 * 10**9) for topic in ROLES}))
def test_any_input_may_be_late(frames, delays):
    assembler, actual = play([[t, time + delays[t], m] for t, time, m in messages_of(frames)])
    assert_same_frames(actual, frames)
    assert not assembler.tally.dropped


def test_a_frame_comes_out_with_its_last_message(frames):
    assert_same_frames(play(messages_of(frames[:1]))[1], frames[:1])


@given(count=st.integers(2, 12), color_first=st.booleans())
def test_a_looping_bag_loses_no_frame(frames, count, color_first):
    lap = messages_of(frames[:count])[:: -1 if color_first else 1]
    laps = [[t, time + n * count * 10**8, m] for n in range(3) for t, time, m in lap]
    assert_same_frames(play(laps)[1], frames[:count] * 3)


def test_a_lost_depth_image_holds_up_no_other_frame(frames):
    messages = messages_of(frames[:4])
    lost = on(messages, "/depth/image")[1]
    assembler, actual = play([entry for entry in messages if entry is not lost])
    assert_same_frames(actual, [frames[0], *frames[2:4]])
    assert assembler.tally.dropped == {"no depth": 1}


def test_images_from_before_tf_started_hold_up_no_later_ones(frames):
    assembler, actual = play(without(messages_of(frames[:3]), "/tf") + messages_of(frames[3:8]))
    assert_same_frames(actual, frames[3:8])
    assert assembler.tally.dropped == {"no pose": 3}


def test_queues_are_bounded_while_an_input_is_missing(frames):
    assembler = FrameAssembler(InputSettings(), live=True)
    for index in range(1000):
        feed(
            assembler, "color", WRITER.image(WRITER.header(index * 10**6, "c"), frames[0].color), 0
        )
        assembler.ready(0)
    assert len(assembler.waiting) <= 128
    assert assembler.tally.dropped["no depth"] + len(assembler.waiting) == 1000


def test_unstamped_path_poses_keep_their_times_when_one_is_removed():
    follower, poses = PathFollower(), [pose_from((x, 0, 0), (0, 0, 0, 1)) for x in range(5)]
    for time, kept in enumerate([[0], [0, 1], [0, 1, 2], [0, 2, 3], [0, 2, 3, 4]]):
        follower.record(time, poses[time])
        follower.follow([time] * len(kept), [transform_from(poses[i]) for i in kept], time)
    corrections = follower.corrections(range(5), np.eye(4))
    assert [correction.stamp for correction in corrections] == [0, 2, 3, 4]
    assert all(np.allclose(correction.T_world_odom, np.eye(4)) for correction in corrections)


@pytest.mark.parametrize(
    ("above", "body"),
    [
        (["r1/base_link", "r1/camera_link"], "r1/base_link"),
        (["odom", "camera_link"], "camera_link"),
        (["odom"], "optical"),
    ],
)
def test_of_several_body_frames_the_first_above_the_camera_counts(above, body):
    localizer = FrameAssembler(InputSettings(body_frame="base_link, camera_link")).localizer
    for parent, child in pairwise([*above, "optical"]):
        localizer.tree.add(parent, child, transform_from(np.eye(4)), None)
    assert localizer.body_of("optical") == body


@pytest.mark.parametrize(
    ("shift", "turn", "travelled", "refused"),
    [(0.5, 20, 1, False), (3, 0, 1, True), (3, 30, 40, False), (0, 90, 40, True)],
)
def test_a_path_may_differ_from_our_pose_by_what_drift_explains(shift, turn, travelled, refused):
    follower, end = PathFollower(), pose_from((travelled, 0, 0), (0, 0, 0, 1))
    follower.record(10**8, np.eye(4))
    follower.record(2 * 10**8, end)
    half = np.radians(turn) / 2
    corrected = end @ pose_from((0, shift, 0), (0, 0, np.sin(half), np.cos(half)))
    follower.follow([10**8, 2 * 10**8], [transform_from(p) for p in (np.eye(4), corrected)], 0)
    with pytest.raises(DisagreementError) if refused else nullcontext():
        follower.check(np.eye(4))
    # Once TF has made the same jump, the path agrees.
    follower.locate(corrected, Odometry(end, np.eye(4)))
    follower.check(np.eye(4))
