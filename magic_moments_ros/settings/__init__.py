"""Every setting, once. ROS parameters, command-line options and their docs derive from here."""

from dataclasses import dataclass
from typing import Literal

from magic_moments_ros.settings.schema import Settings, setting

Variance = Literal["rendering", "total", "reducible", "spread", "fit", "constraint", "unseen"]


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Where to render and train. auto takes a GPU that has passed a trial."
    )


@dataclass(frozen=True)
class InputSettings(Settings):
    downscale: int = setting(
        0,
        "Shrink images by this factor. 0: the largest that leaves a width of 640, "
        "or of 320 for live input on a CPU.",
        (0, 64),
    )
    world_frame: str = setting(
        "map",
        "The frame of the map. A bag without a frame called map uses the root of its TF tree.",
    )
    pose_source: Literal["auto", "tf", "pose", "odom"] = setting(
        "auto", "Where poses come from. auto takes the first of tf, pose and odom that works."
    )
    body_frame: str = setting(
        "",
        "The TF frame whose pose is given on pose and corrected_path. Of several names, the first "
        "that TF has above the camera, or else the camera. Empty: base_link in the same way.",
    )
    extrinsic: tuple[float, float, float, float, float, float, float] | None = setting(
        None, "x y z qx qy qz qw (m): the camera's frame in the body's, where TF does not give it."
    )
    camera_axes: Literal["optical", "body"] = setting(
        "optical",
        "The axes of the frame that images name: optical (z forward) or body (x forward).",
    )
    intrinsics: tuple[float, float, float, float] | None = setting(
        None, "fx fy cx cy (px) of the undistorted colour image, in place of the input's own."
    )
    rectification: Literal["auto", "raw", "rectified"] = setting(
        "auto", "Whether images are already undistorted. auto: if their topic's name has 'rect'."
    )
    depth_scale: float = setting(
        0.0,
        "Depth units per metre. 0: 5000 in TUM folders, else 1000 for integers and 1 for floats.",
        (0.0, 1e6),
    )
    max_depth: float = setting(40.0, "Readings beyond this (m) count as holes.", (0.1, 1e4))
    max_skew: float = setting(
        0.02, "The most that paired colour and depth stamps may differ (s).", (0.0, 1.0)
    )
    max_wait: float = setting(
        4.0, "How long an image waits for its depth, calibration and pose (s).", (0.0, 30.0)
    )
    check_geometry: bool = setting(
        True, "Refuse input whose depth agrees between frames only under other axes or units."
    )

    live = ("max_depth", "max_skew", "max_wait")


@dataclass(frozen=True)
class TopicSettings(Settings):
    color_topic: str = setting("", "Colour images. Empty: color/image, or a bag's only candidate.")
    depth_topic: str = setting("", "Depth images. Empty: depth/image, or a bag's only candidate.")
    color_info_topic: str = setting("", "The colour CameraInfo. Empty: the one beside the images.")
    depth_info_topic: str = setting("", "The depth CameraInfo. Empty: the one beside the images.")
    pose_topic: str = setting("", "PoseStamped or Odometry, in place of TF. Empty: pose and odom.")
    mask_topic: str = setting("", "Masks, in which 0 keeps a pixel out. Empty: mask/image.")
    labels_topic: str = setting("", "Class numbers for each colour image. Empty: labels/image.")


@dataclass(frozen=True)
class MapperSettings(Settings):
    steps_per_frame: int = setting(
        16,
        "Optimisation steps in all, per frame mapped. Live, newer frames cut them short.",
        (0, 10_000),
    )
    max_gaussians: int = setting(
        1_000_000, "At this many Gaussians the map gets coarser.", (1000, 20_000_000)
    )
    max_keyframes: int = setting(
        300, "At this many keyframes the most redundant one is dropped.", (2, 10_000)
    )
    seed: int = setting(0, "Seeds the choice of training views.", (0, 2**31 - 1))

    live = ("steps_per_frame",)


@dataclass(frozen=True)
class MapperNodeSettings(Settings):
    map_directory: str = setting(
        "", "Each run saves its map in a new folder under this one. Empty: ~/.ros/magic_moments."
    )
    autosave_period: float = setting(
        30.0,
        "Seconds between saves; the map is saved on exit too. 0: only when asked.",
        (0.0, 1e5),
    )
    initial_map: str = setting("", "A map.ply to load at start-up and carry on from.")
    snapshot_period: float = setting(
        1.0, "Seconds between updates of mapper/snapshot and the clouds.", (0.1, 3600.0)
    )
    cloud_points: int = setting(100_000, "The most points in each of the clouds.", (1, 5_000_000))

    live = ("snapshot_period", "cloud_points")


@dataclass(frozen=True)
class UncertaintyNodeSettings(Settings):
    variance: Variance = setting("total", "The variance in the per-frame images.")

    live = ("variance",)


@dataclass(frozen=True)
class PlayerSettings(Settings):
    bag: str = setting("", "The folder, ROS 1 bag or ROS 2 bag to play.")
    rate: float = setting(1.0, "Playback speed, as a multiple of real time.", (0.01, 1000.0))
    loop: bool = setting(False, "Start again at the end.")

    live = ("rate",)
