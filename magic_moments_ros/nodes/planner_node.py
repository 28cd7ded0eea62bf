"""The `planner` node."""

import time
from copy import copy
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped
from nav_msgs.msg import OccupancyGrid
from visualization_msgs.msg import MarkerArray

from magic_moments_ros.core.frame import SECOND
from magic_moments_ros.core.poses import Pose
from magic_moments_ros.core.renderer import warm_up_rendering
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.transforms import LIVE_CAPACITY, TransformTree
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import LATCHED, MESSAGES, OK, WARN, Health, as_sequence
from magic_moments_ros.nodes.goals import LatchedPose
from magic_moments_ros.nodes.latest_map import Handled
from magic_moments_ros.nodes.map_reader import MapReader, requested_camera, with_caveat
from magic_moments_ros.nodes.mapper_node import MapperNode
from magic_moments_ros.nodes.tf_listener import TfListener
from magic_moments_ros.nodes.visuals import clearing_marker, grid_of, markers_of, path_of
from magic_moments_ros.planning import Plan, plan_views
from magic_moments_ros.planning.floor_plan import (
    FloorPlan,
    base_pose_for,
    floor_plan_for,
    mounting_of,
)
from magic_moments_ros.planning.planner import warm_up_planning
from magic_moments_ros.planning.rejections import Rejections
from magic_moments_ros.planning.scans import stamps_of
from magic_moments_ros.planning.scoring import check_candidate_count, warm_up_scoring
from magic_moments_ros.settings.planning import PlannerNodeSettings, PlannerSettings
from magic_moments_ros.srv import NextBestView, ScoreViews

_CLIENT_LEASE = 60.0  # s without unasked plans after a call of next_best_view
_PLANNING_SHARE = 0.05  # of the time, at most, goes to unasked plans


class PlannerNode(MapReader):
    def __init__(self, mapper: MapperNode | None = None) -> None:
        super().__init__("planner", mapper)
        self._settings = self.read_settings(PlannerSettings)
        self._own = self.read_settings(PlannerNodeSettings)
        self._rejections = Rejections()
        self._shown: Plan | None = None
        self._run = 0
        self._frame = ""  # of the last message
        self._floor_plan: FloorPlan | None = None
        self._gridded = Handled()
        self._next_grid = 0.0
        self._planned_on = Handled()
        self._next_plan = 0.0
        self._plans = 0
        self._seconds = 0.0
        warm_up_rendering(self.device)
        warm_up_scoring(self.device)
        warm_up_planning(self.device)

    def start(self) -> None:
        super().start()
        self._own_tf = None if self.mapper else TfListener(self, TransformTree(LIVE_CAPACITY))
        self._best = LatchedPose(self, "planner/best_view")
        self._goal = LatchedPose(self, "planner/goal_pose")
        self._grid = self.create_publisher(OccupancyGrid, "planner/occupancy", LATCHED)
        self._markers = self.create_publisher(MarkerArray, "planner/candidates", LATCHED)
        self.serve(ScoreViews, "planner/score_views", self._score_views)
        self.serve(NextBestView, "planner/next_best_view", self._next_best_view)
        if self._own.plan_period:
            self.every(self._own.plan_period, self.faults.watching("planning")(self._plan_unasked))
        self.every(1.0, self.faults.watching("making the floor plan")(self._update_grid))
        self.latest.on_new_run.append(self.create_guard_condition(self._follow_run).trigger)

    def _follow_run(self) -> None:
        """After a reset or a load, take back all that was said of the map before."""
        if self._run == (run := self.latest.run):
            return
        self._run, self._rejections, self._next_plan = run, Rejections(), 0.0
        self._withdraw_goal()
        if self._frame:
            header = MESSAGES.header(self.now(), self._frame)
            self._markers.publish(MarkerArray(markers=[clearing_marker(header)]))
            if plan := self._floor_plan:
                self._grid.publish(
                    grid_of(plan._replace(cells=np.full_like(plan.cells, -1)), header)
                )
        self._shown = self._floor_plan = None
        self._planned_on = self._gridded = Handled()

    def _withdraw_goal(self) -> None:
        self._best.withdraw()
        self._goal.withdraw()

    def _poses(self, poses: PoseArray, splat_map: SplatMap) -> Any:
        if poses.poses:
            check_candidate_count(len(poses.poses))
        tf = self.mapper.input.tf if self.mapper else self._own_tf
        assert tf is not None
        return tf.poses_in(splat_map.world_frame, poses.header, poses.poses)

    def _plan(self, splat_map: SplatMap, candidates: Any, **options: Any) -> Plan:
        started = time.monotonic()
        plan = plan_views(splat_map, candidates, settings=self._settings, **options)
        self._plans, self._seconds = self._plans + 1, time.monotonic() - started
        return plan

    def _header(self, splat_map: SplatMap) -> Any:
        self._frame = splat_map.world_frame or "map"
        return MESSAGES.header(self.now(), self._frame)

    def _goal_header(self) -> Any:
        """Stamp 0, the latest: Humble's Nav2 transforms a goal anew each time that it replans."""
        return MESSAGES.header(0, self._frame)

    def _show(self, plan: Plan, splat_map: SplatMap) -> None:
        header = self._header(splat_map)
        if plan.done or not plan.best:
            self._withdraw_goal()
        else:
            (view,), (goal,) = _views_and_goals(plan, splat_map, most=1)
            self._best.publish(PoseStamped(header=header, pose=MESSAGES.pose(view)))
            self._goal.publish(PoseStamped(header=self._goal_header(), pose=MESSAGES.pose(goal)))
        self._markers.publish(markers_of(plan, splat_map, header))
        self._planned_on, self._shown = Handled(splat_map, copy(self._settings)), plan

    def _plan_unasked(self) -> None:
        """For RViz."""
        self._follow_run()
        splat_map = self.latest.current
        watched = any(p.get_subscription_count() for p in (self._best, self._goal, self._markers))
        due = time.monotonic() >= self._next_plan and not self._planned_on.covers(
            splat_map, self._settings
        )
        if watched and due and splat_map and len(splat_map.path):
            rejected = self._rejections.of(splat_map)
            self._show(self._plan(splat_map, None, rejected=rejected), splat_map)
            self._next_plan = time.monotonic() + self._seconds / _PLANNING_SHARE

    def _update_grid(self) -> None:
        self._follow_run()
        splat_map, started = self.latest.current, time.monotonic()
        self._rejections.of(splat_map)
        due = started >= self._next_grid and not self._gridded.covers(splat_map, self._settings)
        if due and splat_map and len(splat_map.path) and self._grid.get_subscription_count():
            self._floor_plan = floor_plan_for(splat_map, self._settings)
            self._grid.publish(grid_of(self._floor_plan, self._header(splat_map)))
            self._gridded = Handled(splat_map, copy(self._settings))
            self._next_grid = started + (time.monotonic() - started) / _PLANNING_SHARE

    def _score_views(self, request: Any, response: Any) -> str:
        splat_map = self.latest.require()
        plan = self._plan(
            splat_map,
            self._poses(request.candidates, splat_map),
            camera=requested_camera(request.camera_info, splat_map),
            variance=request.variance or "reducible",
        )
        response.scores, response.best = as_sequence(plan.scores), int(plan.scores.argmax())
        self._markers.publish(markers_of(plan, splat_map, self._header(splat_map)))
        return with_caveat(f"scored {len(plan.scores)} views", splat_map)

    def _next_best_view(self, request: Any, response: Any) -> str:
        self._follow_run()
        splat_map = self.latest.require()
        _check_age(splat_map, request.not_before)
        candidates = self._poses(request.candidates, splat_map) or None
        rejected = self._poses(request.rejected, splat_map)
        remembered = self._rejections.of(splat_map, rejected)
        plan = self._plan(
            splat_map,
            candidates,
            camera=requested_camera(request.camera_info, splat_map),
            count=request.count or 1,
            rejected=rejected if candidates else remembered,
        )
        header, (views, goals) = self._header(splat_map), _views_and_goals(plan, splat_map)
        response.views = PoseArray(header=header, poses=list(map(MESSAGES.pose, views)))
        response.goals = PoseArray(
            header=self._goal_header(), poses=list(map(MESSAGES.pose, goals))
        )
        for term in ("scores", "gains", "path_lengths", "utilities"):
            setattr(response, term, as_sequence(getattr(plan, term)[plan.best].astype(float)))
        ends = goals if plan.motion == "ground" else views
        response.route, response.done = path_of(plan, next(iter(ends), None), header), plan.done
        self._show(plan, splat_map)
        self._next_plan = time.monotonic() + _CLIENT_LEASE
        return with_caveat(plan.summary(), splat_map)

    def health(self) -> Health:
        splat_map = self.latest.current
        figures = {
            "plans": self._plans,
            "motion": self._shown.motion if self._shown else "",
            "done": bool(self._shown and self._shown.done),
            "latency (ms)": round(1000 * self._seconds),
            "gaussians": len(splat_map.gaussians) if splat_map else 0,
        }
        return (OK, "ready", figures) if splat_map else (WARN, "there is no map yet", figures)


def _check_age(splat_map: SplatMap, not_before: Any) -> None:
    behind = not_before.sec * SECOND + not_before.nanosec - max([0, *stamps_of(splat_map)])
    if behind > 0:
        raise InputError(f"the map's newest image is {behind / SECOND:.3f} s before not_before")


def _views_and_goals(
    plan: Plan, splat_map: SplatMap, most: int | None = None
) -> tuple[list[Pose], list[Pose]]:
    views, mounting = [plan.candidates[i] for i in plan.best[:most]], mounting_of(splat_map)
    return views, [base_pose_for(view, mounting) for view in views]
