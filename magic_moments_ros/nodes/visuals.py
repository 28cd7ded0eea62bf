"""Messages for RViz: the floor plan, views as frusta, and the robot."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Point, PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from scipy.spatial.transform import Rotation
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from magic_moments_ros.core import Camera
from magic_moments_ros.core.poses import Pose, inverse
from magic_moments_ros.evaluation.pictures import score_colors
from magic_moments_ros.io.capture import Capture
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import MESSAGES, as_sequence
from magic_moments_ros.planning import Plan
from magic_moments_ros.planning.floor_plan import FloorPlan
from magic_moments_ros.planning.motion import poses_from

_MAX_FRUSTA, _MAX_LABELS = 200, 10
_GREEN, _BLUE, _CYAN = (0.3, 1.0, 0.45), (0.35, 0.75, 1.0), (0.0, 1.0, 1.0)
_WHITE = (1.0, 1.0, 1.0)
_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_LEAST_LETTER, _LETTER_SHARE = 0.2, 0.022  # m, and of the map's width
_BASE_RADIUS = 0.17  # m


def grid_of(plan: FloorPlan, header: Header) -> OccupancyGrid:
    grid = OccupancyGrid(header=header, data=as_sequence(plan.cells))
    grid.info.height, grid.info.width = plan.cells.shape
    grid.info.resolution = plan.resolution
    grid.info.origin.position.x, grid.info.origin.position.y = plan.origin.tolist()
    return grid


def _frusta(
    name: str, header: Header, camera: Camera, poses: list[Pose], colors: np.ndarray, size: float
) -> Marker:
    right, bottom = camera.width - 0.5, camera.height - 0.5
    pixels = np.array(
        [[0, 0, 0], [-0.5, -0.5, 1], [right, -0.5, 1], [right, bottom, 1], [-0.5, bottom, 1]]
    )
    outline = (size * pixels @ np.linalg.inv(camera.K).T)[_EDGES]
    marker = Marker(header=header, ns=name, type=Marker.LINE_LIST, color=ColorRGBA(a=1.0))
    marker.scale.x = size / 8
    for pose, (r, g, b) in zip(poses, colors.tolist(), strict=True):
        corners = outline @ pose[:3, :3].T + pose[:3, 3]
        marker.points.extend(_points(corners))
        marker.colors.extend([ColorRGBA(r=r, g=g, b=b, a=1.0)] * len(corners))
    return marker


def _points(points: Any) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in np.asarray(points).tolist()]


def _marker(name: str, header: Header, kind: int, color: Any, size: Any, **fields: Any) -> Marker:
    r, g, b = color
    marker = Marker(
        header=header, ns=name, type=kind, color=ColorRGBA(r=r, g=g, b=b, a=1.0), **fields
    )
    marker.scale.x, marker.scale.y, marker.scale.z = map(float, size)
    return marker


def _line(name: str, header: Header, points: Any, color: Any, width: float, id: int = 0) -> Marker:
    """Where there is no line, it takes the last one away."""
    action = Marker.ADD if len(points) > 1 else Marker.DELETE
    fields = {"id": id, "action": action, "points": _points(points)}
    return _marker(name, header, Marker.LINE_STRIP, color, (width, 0, 0), **fields)


def _text(
    name: str, header: Header, text: str, place: np.ndarray, letter: float, id: int
) -> Marker:
    marker = _marker(
        name, header, Marker.TEXT_VIEW_FACING, _WHITE, (0, 0, letter), id=id, text=text
    )
    (marker.pose.position,) = _points([place])
    return marker


def _labels(plan: Plan, splat_map: SplatMap, header: Header) -> list[Marker]:
    """The best view's terms, and the others' ranks.

    The terms stand beyond the map as RViz first shows it, where they have a plain background.
    """
    best, *others = plan.best[:_MAX_LABELS]
    lines = [f"utility:{plan.utilities[best]:.3g}", f"gain:{plan.gains[best]:.3g}"]
    lines += [f"path:{length:.2f}m" for length in [plan.path_lengths[best]] if length >= 0]
    lines += [f"score:{plan.scores[best]:.0f}"]
    means, view = splat_map.gaussians.means, plan.candidates[best][:3, 3]
    sample = means[:: 1 + len(means) // 2000].numpy(force=True)
    least, most = np.nanpercentile(sample, [0.5, 99.5], axis=0)
    letter = max(_LEAST_LETTER, _LETTER_SHARE * float(np.linalg.norm(most - least)))
    _, y, z = np.maximum(most, view)
    edge, (_, beyond, up) = np.array([view[0], y + letter, z]), letter * np.eye(3)
    return [
        _text("terms", header, "\n".join(lines), edge + 3 * beyond, letter, 0),
        _line("terms", header, [view, edge], _GREEN, letter / 15, id=1),
        *(
            _text("ranks", header, str(rank), plan.candidates[index][:3, 3] + 2 * up, letter, rank)
            for rank, index in enumerate(others, 2)
        ),
    ]


def clearing_marker(header: Header) -> Marker:
    """With a namespace, it would clear only that one."""
    return Marker(header=header, action=Marker.DELETEALL)


def markers_of(plan: Plan, splat_map: SplatMap, header: Header) -> MarkerArray:
    """Candidates from dark to bright by utility, and the chosen ones in green."""
    markers = [clearing_marker(header)]
    if len(top := np.argsort(-plan.utilities)[:_MAX_FRUSTA]):
        poses, colors = [plan.candidates[i] for i in top], score_colors(plan.utilities[top]) / 255
        markers.append(_frusta("candidates", header, plan.camera, poses, colors, 0.15))
    if chosen := [plan.candidates[index] for index in plan.best[:_MAX_FRUSTA]]:
        green = np.tile(_GREEN, (len(chosen), 1))
        markers.append(_frusta("best", header, plan.camera, chosen, green, 0.4))
        markers += _labels(plan, splat_map, header)
    if len(plan.route) > 1:
        markers.append(_line("route", header, plan.route, _BLUE, 0.05))
    return MarkerArray(markers=markers)


def robot_markers(capture: Capture) -> list[Marker]:
    """The camera, and a disc for the body that carries it. They need no TF."""
    header, pose = MESSAGES.header(0, capture.world_frame), capture.T_world_camera
    camera = capture.camera()
    body = pose @ inverse(capture.odometry.T_body_camera)
    mounted = np.linalg.norm(capture.odometry.T_body_camera[:3, 3]) > _BASE_RADIUS
    size = (2 * _BASE_RADIUS, 2 * _BASE_RADIUS, 0.1) if mounted else (0.12,) * 3
    kind = Marker.CYLINDER if mounted else Marker.SPHERE
    return [
        _frusta("camera", header, camera, [pose], np.array([_CYAN]), 0.35),
        _marker("body", header, kind, _CYAN, size, pose=MESSAGES.pose(body)),
        _line("body", header, [body[:3, 3], pose[:3, 3]][: 1 + mounted], _CYAN, 0.04, id=1),
    ]


def trail_marker(splat_map: SplatMap, header: Header) -> Marker:
    return _line("trail", header, splat_map.path[:, :3, 3], _CYAN, 0.015)


def path_of(plan: Plan, goal: Pose | None, header: Header) -> Path:
    """It ends at `goal`. A base faces the way it drives, and a camera as it will at the end."""
    if goal is None or not len(plan.route):
        return Path(header=header)
    poses = poses_from(goal[:3, :3], plan.route)
    if plan.motion == "ground":
        for pose, (x, y, _) in zip(poses[:-1], np.diff(plan.route, axis=0), strict=True):
            pose[:3, :3] = Rotation.from_rotvec((0, 0, np.arctan2(y, x))).as_matrix()
    stamped = [PoseStamped(header=header, pose=MESSAGES.pose(pose)) for pose in poses]
    return Path(header=header, poses=stamped)
