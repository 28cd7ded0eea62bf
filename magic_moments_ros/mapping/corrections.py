"""Moving keyframes and their Gaussians after SLAM has closed a loop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from magic_moments_ros.core.gaussians import MEAN, SEEN_ALONG, WXYZ
from magic_moments_ros.core.harmonics import pack, terms_along, unpack
from magic_moments_ros.core.poses import Pose, interpolate, inverse, viewpoint, xyzw_of
from magic_moments_ros.core.residuals import from_lines, into_lines, pack_side, unpack_side
from magic_moments_ros.mapping.keyframes import Keyframe, poses_of
from magic_moments_ros.mapping.table import TINT_TERMS, Columns


class Correction(NamedTuple):
    """Where the odometry frame really was, at one moment."""

    stamp: int
    T_world_odom: Pose


def corrected(keyframes: list[Keyframe], corrections: Sequence[Correction]) -> list[Keyframe]:
    """Each keyframe under the correction at its stamp; beyond the ends, under the nearest."""
    stamps, poses = zip(*sorted(corrections, key=lambda correction: correction.stamp), strict=True)
    places = np.interp(
        [keyframe.stamp - stamps[0] for keyframe in keyframes],
        [stamp - stamps[0] for stamp in stamps],
        np.arange(len(stamps)),
    )
    moved = []
    for keyframe, place in zip(keyframes, places, strict=True):
        if keyframe.odometry is None:
            moved.append(keyframe)
            continue
        T_odom_body, T_body_camera = keyframe.odometry
        # Between the body's own poses: a turn about the far-off origin would not blend linearly.
        before, after = (poses[int(end(place))] @ T_odom_body for end in (np.floor, np.ceil))
        pose = interpolate(before, after, place % 1) @ T_body_camera
        moved.append(replace(keyframe, camera=keyframe.camera.at(pose)))
    return moved


def strain(before: list[Keyframe], after: list[Keyframe]) -> float:
    """How far (m) any keyframe has moved relative to the first."""
    old, new = (inverse(poses[0]) @ poses for poses in (poses_of(before), poses_of(after)))
    return float(np.abs(viewpoint(new) - viewpoint(old)).max())


def move_with_keyframes(columns: Columns, before: list[Keyframe], after: list[Keyframe]) -> None:
    """Nothing is written until all is worked out, so a want of memory leaves the map as it was."""
    rows = columns.rows
    motions = poses_of(after) @ inverse(poses_of(before))
    numbers = columns.anchors.new_tensor([keyframe.number for keyframe in before])
    index = torch.searchsorted(numbers, columns.anchors).clamp_max(len(numbers) - 1)
    anchored = (numbers[index] == columns.anchors)[:, None]

    motion = rows.new_tensor(motions[:, :3])[index]
    means = (motion[:, :, :3] @ rows[:, MEAN, None])[:, :, 0] + motion[:, :, 3]
    x, y, z, w = np.array([xyzw_of(pose) for pose in motions]).T
    left_product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    wxyz = (rows.new_tensor(left_product.transpose(2, 0, 1))[index] @ rows[:, WXYZ, None])[:, :, 0]
    means, wxyz = means.where(anchored, rows[:, MEAN]), wxyz.where(anchored, rows[:, WXYZ])

    turn = torch.where(anchored[:, None], motion[:, :, :3], torch.eye(3).to(rows))
    along = (turn @ columns.records[:, SEEN_ALONG, None])[:, :, 0]
    slots = from_lines(columns.residuals).clone()
    slots[:, 0] = pack_side((turn @ torch.stack([*unpack_side(slots[:, 0])], dim=1)).unbind(1))
    # Harmonics of degree 1 are a vector for each colour, along axes of their own.
    axes = torch.stack(terms_along(torch.eye(3).to(rows).unbind())[:TINT_TERMS]) / 3**0.5
    harmonics = unpack(columns.tints[None])[:, :TINT_TERMS]
    columns.tints[:], columns.residuals[:] = (
        pack(axes @ turn @ axes.T @ harmonics)[0],
        into_lines(slots),
    )
    rows[:, MEAN], rows[:, WXYZ], columns.records[:, SEEN_ALONG] = means, wxyz, along
