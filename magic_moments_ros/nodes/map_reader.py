"""What the `uncertainty` and `planner` nodes share: a map to read, and cameras from requests."""

from sensor_msgs.msg import CameraInfo

from magic_moments_ros.core import Camera, choose_device
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.calibration import Calibration
from magic_moments_ros.io.map_files import NO_STATISTICS
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.base import BaseNode
from magic_moments_ros.nodes.latest_map import LatestMap
from magic_moments_ros.nodes.mapper_node import MapperNode
from magic_moments_ros.nodes.snapshots import SnapshotReceiver
from magic_moments_ros.settings import DeviceSettings


class MapReader(BaseNode):
    """Reads the map of a mapper in this process, or else the one on `mapper/snapshot`."""

    latest: LatestMap

    def __init__(self, name: str, mapper: MapperNode | None) -> None:
        super().__init__(name)
        self.mapper = mapper
        self.device = (
            mapper.device if mapper else choose_device(self.read_settings(DeviceSettings).device)
        )

    def start(self) -> None:
        super().start()
        self.latest = (
            self.mapper.latest if self.mapper else SnapshotReceiver(self, self.device).latest
        )


def requested_camera(info: CameraInfo, splat_map: SplatMap) -> Camera:
    """The pinhole camera of a request, or the mapping camera if it gives none."""
    if info.width or info.height or any(info.k):
        try:
            calibration = Calibration.from_camera_info(info, rectified=not any(info.k))
            return calibration.camera(calibration.size or (info.width, info.height))
        except InputError as error:
            raise InputError(f"camera_info: {error}") from error
    if splat_map.camera is None:
        raise InputError("this map was made by another tool and holds no camera: give camera_info")
    return splat_map.camera


def with_caveat(message: str, splat_map: SplatMap) -> str:
    return f"{message}; {NO_STATISTICS}" if splat_map.gaussians.statistics is None else message
