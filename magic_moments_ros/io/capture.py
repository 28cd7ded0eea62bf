"""Images that belong together and have a pose. Their pixels are decoded only on request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from magic_moments_ros.core import Camera
from magic_moments_ros.core.frame import Frame, Odometry, resize_mask
from magic_moments_ros.core.poses import Pose
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.calibration import (
    Calibration,
    Size,
    register_depth,
    size_of,
    undistort_color,
    undistort_nearest,
)
from magic_moments_ros.io.images import as_color, as_depth
from magic_moments_ros.settings import InputSettings

FULL_WIDTH = 640
LIVE_CPU_WIDTH = 320


class Picture(NamedTuple):
    stamp: int
    frame_id: str
    decode: Callable[[], np.ndarray]
    size: Size | None = None  # where it is known without decoding


@dataclass(frozen=True, eq=False)
class Capture:
    color: Picture
    depth: Picture
    mask: Picture | None
    color_calibration: Calibration
    depth_calibration: Calibration | None  # None: depth is registered to the colour image
    T_color_depth: Pose | None
    T_world_camera: Pose
    world_frame: str
    odometry: Odometry
    settings: InputSettings
    labels: Picture | None = None

    @property
    def stamp(self) -> int:
        return self.color.stamp

    def camera(self, auto_width: int = FULL_WIDTH) -> Camera:
        """The camera of `frame`, where possible without decoding anything."""
        size = self.color.size or self.color_calibration.size or size_of(self.color.decode())
        return self._camera(size, auto_width)

    def frame(self, auto_width: int = FULL_WIDTH) -> Frame:
        """Decode, undistort, register and shrink. `auto_width` serves `downscale` 0."""
        color = as_color(self.color.decode())
        size = size_of(color)
        camera = self._camera(size, auto_width)
        color, mask = undistort_color(color, self.color_calibration, camera)
        like_color = Calibration(
            self.color_calibration.camera(size).intrinsics,
            size,
            self.color_calibration.model,
            self.color_calibration.distortion,
        )
        if self.mask is not None:
            kept = self._kept(self.mask.decode(), like_color, camera)
            mask = kept if mask is None else mask & kept
        depth, labels = self._depth(like_color, camera), self._labels(like_color, camera)
        return Frame(camera, color, depth, self.stamp, mask, self.odometry, labels)

    def picture(self, auto_width: int = FULL_WIDTH) -> np.ndarray:
        """The colour of `frame`, without the work on depth."""
        color = as_color(self.color.decode())
        camera = self._camera(size_of(color), auto_width)
        return undistort_color(color, self.color_calibration, camera)[0]

    def _camera(self, size: Size, auto_width: int) -> Camera:
        factor = self.settings.downscale or max(1, size[0] // auto_width)
        return self.color_calibration.camera(size).downscaled(factor).at(self.T_world_camera)

    def _depth(self, like_color: Calibration, camera: Camera) -> np.ndarray:
        pixels = self.depth.decode()
        calibration = self.depth_calibration or like_color
        scale, limit = self.settings.depth_scale, self.settings.max_depth
        try:
            calibration.camera(size_of(pixels))
        except InputError as error:
            raise InputError(f"depth needs its own CameraInfo: {error}") from error
        if self.T_color_depth is None:
            return as_depth(undistort_nearest(pixels, calibration, camera), scale, limit)
        return register_depth(
            as_depth(pixels, scale, limit), calibration, self.T_color_depth, camera
        )

    def _labels(self, like_color: Calibration, camera: Camera) -> np.ndarray | None:
        if self.labels is None:
            return None
        # Resampling gives 0 outside the sensor's image, which must not be taken for a class.
        shifted = (self.labels.decode() + 1).astype(np.uint16)
        try:
            labels = undistort_nearest(shifted, like_color, camera)
        except InputError as error:
            raise InputError(f"labels must cover the same view as colour: {error}") from error
        return labels.astype(np.int32) - 1 if labels.any() else None

    @staticmethod
    def _kept(pixels: np.ndarray, like_color: Calibration, camera: Camera) -> np.ndarray:
        kept = np.asarray(np.atleast_3d(pixels).any(axis=2), np.uint8)
        undistorted = undistort_nearest(kept, like_color, like_color.camera(size_of(kept)))
        return resize_mask(undistorted > 0, camera.size)
