"""What only the simulator knows: where the robot really fits, and all that it could ever see."""

from functools import cached_property

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from magic_moments_ros.core import Camera
from magic_moments_ros.core.frame import Frame
from magic_moments_ros.core.poses import Pose, look_along
from magic_moments_ros.errors import InputError
from magic_moments_ros.planning.motion import spread
from magic_moments_ros.planning.proposals import within
from magic_moments_ros.settings.planning import PlannerSettings, SimulatorSettings
from magic_moments_ros.sim.mesh import area_vectors
from magic_moments_ros.sim.sensor import world_rays
from magic_moments_ros.sim.world import World

_SAMPLES = 1500  # of the surface per m², to collide with
_MAX_SAMPLES = 3_000_000
_MAX_PLACES = 60_000  # on the lattice of where the robot fits
_STEP_HEIGHT = 0.05  # m that a ground robot drives over
_ELBOW_ROOM = 1.0  # m that a start needs, besides the robot's radius, to be in the open
_VIEWS = 1200  # that find the visible surface
_PATCH = 0.05  # m between its points
_MIN_WITNESSES, _PATCHES_PER_WITNESS = 40, 800
_TEST_VIEWS = 24


class Truth:
    """A ground robot is an upright cylinder as tall as the band of obstacles; others are balls."""

    def __init__(self, world: World, scene: SimulatorSettings, robot: PlannerSettings) -> None:
        self._world, self._scene, self._robot = world, scene, robot
        self.on_ground = robot.motion in ("auto", "ground")
        points = _samples_of(world.triangles)
        self._bounds = np.array([points.min(axis=0), points.max(axis=0)])
        if self.on_ground:
            self._floor = KDTree(points[np.abs(points[:, 2]) < _STEP_HEIGHT, :2])
            points = points[(points[:, 2] > _STEP_HEIGHT) & (points[:, 2] < robot.band[1]), :2]
        self._obstacles = KDTree(points, balanced_tree=False, compact_nodes=False)
        self.start = np.array(scene.start or self._open_place())
        if not self.fits(self.start[None])[0]:
            raise InputError(f"the robot does not fit at the start, {self.start.tolist()}")

    def clearance(self, places: np.ndarray, most: float = np.inf) -> np.ndarray:
        """From the robot's centre to the nearest obstacle; 0 where a ground robot has no floor."""
        gaps = self._obstacles.query(places[:, : self._obstacles.m], distance_upper_bound=most)[0]
        if self.on_ground:
            gaps[self._floor.query(places[:, :2], distance_upper_bound=0.15)[0] > 0.15] = 0
        return np.minimum(gaps, most)

    def fits(self, places: np.ndarray) -> np.ndarray:
        return self.clearance(places, self._robot.radius) >= self._robot.radius

    def _lattice(self, height: float | None) -> np.ndarray:
        """[x, y, z, 3] over the world, at one height or all."""
        low, high = self._bounds.copy()
        if box := self._robot.workspace:
            low, high = np.array(box[:3]), np.array(box[3:])
        sides = (high - low)[: 3 if height is None else 2]
        step = max(0.05, (np.prod(sides) / _MAX_PLACES) ** (1 / len(sides)))
        axes: list[np.ndarray] = [
            np.arange(a, b + 1e-6, step) for a, b in zip(low, high, strict=True)
        ]
        axes[2] = axes[2] if height is None else np.array([height])
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)

    def _open_place(self) -> tuple[float, ...]:
        places = self._lattice(self._scene.camera_height)[::2, ::2].reshape(-1, 3)
        room = self.clearance(places, self._robot.radius + _ELBOW_ROOM)
        if room.max() < self._robot.radius:
            raise InputError(
                f"a robot of radius {self._robot.radius} m fits nowhere in this world: "
                "check mesh_up and mesh_scale, or give start"
            )
        near = self._world.entrance
        if self._robot.motion == "arm":
            near = self._target[:2] - (np.ptp(np.reshape(self._region, (2, 3))[:, 0]) + 0.5, 0)
            room = np.minimum(room, 3 * self._robot.radius)
        places = places[room >= room.max() - 0.05]
        return tuple(places[np.linalg.norm(places[:, :2] - near, axis=1).argmin()].round(3))

    @property
    def _region(self) -> tuple[float, ...]:
        return self._robot.region_of_interest or ()

    @property
    def _target(self) -> np.ndarray:
        return np.asarray(np.reshape(self._region, (2, 3)).mean(axis=0))

    def pose_at(self, place: np.ndarray, heading: float, rise: float | None = None) -> Pose:
        """A view that the robot can take from there, if need be not the one asked for."""
        if self._robot.motion == "arm":
            return look_along(place, self._target - place, (1e-4, 0, 1))
        if self.on_ground or rise is None:
            rise = -np.radians(self._scene.camera_tilt)
        return look_along(place, (np.cos(heading), np.sin(heading), np.tan(rise)))

    @cached_property
    def _places(self) -> np.ndarray:
        """Where the camera can get to."""
        lattice = self._lattice(self.start[2] if self.on_ground else None)
        places = lattice.reshape(-1, 3)
        fitting = self.fits(places)
        parts = ndimage.label(fitting.reshape(lattice.shape[:3]))[0].ravel()[fitting]
        places = places[fitting]
        if not len(places):
            return self.start[None]
        return np.asarray(places[parts == parts[KDTree(places).query(self.start)[1]]])

    def _views(self, count: int, seed: int) -> list[Pose]:
        """Evenly over the reachable places, in random directions."""
        random = np.random.default_rng(seed)
        places = spread(self._places, 0.1, count)
        places = np.resize(random.permutation(places), (count, 3))
        headings, rises = random.uniform(0, 2 * np.pi, count), random.uniform(-1, 1, count)
        return [
            self.pose_at(*view) for view in zip(places, headings, np.arcsin(rises), strict=True)
        ]

    def visible_surface(self, camera: Camera) -> tuple[np.ndarray, list[Pose]]:
        """[P, 3]: a point in each 5 cm cube of surface that any reachable view shows.

        And a few of those views, which between them show nearly every point more than once.
        """
        camera = camera.resized(128, 128 * camera.height // camera.width)
        views = self._views(_VIEWS, 0)
        sightings = [self._patches(camera.at(view)) for view in views]
        cubes, points = (np.concatenate(parts) for parts in zip(*sightings, strict=True))
        _, first, numbers = np.unique(cubes, return_index=True, return_inverse=True)
        starts = np.cumsum([0, *(len(seen) for seen, _ in sightings)])
        shows = sparse.csr_array((np.ones(len(cubes), "f4"), numbers, starts), (_VIEWS, len(first)))
        shows = shows[:, :: 1 + len(first) // 10_000]
        wanted, witnesses = np.ones(shows.shape[1], np.float32), []
        for _ in range(max(_MIN_WITNESSES, len(first) // _PATCHES_PER_WITNESS)):
            best = int((shows @ wanted).argmax())
            wanted[shows.indices[shows.indptr[best] : shows.indptr[best + 1]]] /= 3
            witnesses.append(views[best])
        return points[first], witnesses

    def _patches(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """The cubes that a view shows, by number, and a point [P, 3] in each."""
        depth, centre = self._world.depth(camera), camera.T_world_camera[:3, 3].astype("f4")
        points = (world_rays(camera) * depth)[:, depth > 0].T + centre
        points = points[within(self._robot.region_of_interest, points)]
        # The odd offset keeps walls at round positions from counting in two layers of cubes.
        corner = (self._bounds[0] - 2.37 * _PATCH).astype(np.float32)
        x, y, z = ((points - corner) / _PATCH).astype(np.int64).T
        cubes, first = np.unique(x << 40 | y << 20 | z, return_index=True)
        return cubes, points[first]

    def test_frames(self, camera: Camera) -> list[Frame]:
        """Exact frames from reachable poses, which no planner knows of."""
        return [self._world.capture(camera.at(pose)) for pose in self._views(_TEST_VIEWS, 1)]


def _samples_of(triangles: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    areas = np.linalg.norm(area_vectors(triangles), axis=1).astype(np.float64)
    density = min(_SAMPLES, _MAX_SAMPLES / max(areas.sum(), 1e-9))
    corners = triangles[np.repeat(np.arange(len(areas)), np.ceil(areas * density).astype(int))]
    weights = random.dirichlet(np.ones(3), len(corners)).astype(np.float32)
    return np.asarray(np.einsum("nc,ncx->nx", weights, corners), np.float64)
