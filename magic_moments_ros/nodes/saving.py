"""Where and when the mapper node saves. It never replaces another run's map unasked."""

import logging
import os
import time
from pathlib import Path

from magic_moments_ros.errors import InputError
from magic_moments_ros.io import save_map
from magic_moments_ros.io.map_files import unused_name
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.nodes.latest_map import Handled
from magic_moments_ros.settings import MapperNodeSettings

_log = logging.getLogger(__name__)


class MapKeeper:
    """For one thread at a time."""

    def __init__(self, settings: MapperNodeSettings, namespace: str) -> None:
        ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros")
        self._root = Path(settings.map_directory or ros_home / "magic_moments").expanduser()
        self._suffix = namespace.rstrip("/").replace("/", "_")
        self._period = settings.autosave_period
        self.last_path: Path | None = None
        self.problem: str | None = None
        self.begin_run(None)

    def begin_run(self, start: SplatMap | None) -> None:
        """From now on, the files saved so far are another run's."""
        self._folder: Path | None = None
        self._own: set[Path] = set()
        self._autosaved = Handled(start)
        self._due = time.monotonic() + self._period

    def save(self, splat_map: SplatMap, name: str = "", overwrite: bool = False) -> Path:
        path = Path(name).expanduser().resolve() if name else self._run_folder()
        if path.is_dir() or not path.suffix:
            path /= "map.ply"
        if path.suffix.lower() == ".ply" and path.exists() and not (overwrite or path in self._own):
            raise InputError(f"{path} is not this run's: choose another path, or set overwrite")
        self.last_path = save_map(splat_map, path)
        self._own.add(self.last_path)
        return self.last_path

    def autosave(self, splat_map: SplatMap | None, now: bool = False) -> None:
        """Save the map, if it has changed and the time has come."""
        due = now or time.monotonic() >= self._due
        if not (self._period and due and splat_map) or self._autosaved.covers(splat_map):
            return
        self._due = time.monotonic() + self._period
        announce = now or self._folder is None
        try:
            path = self.save(splat_map)
        except InputError as error:
            self.problem = str(error)
            _log.warning("The map is not saved: %s", error)
            return
        self._autosaved, self.problem = Handled(splat_map), None
        if announce:
            _log.info("Saved the map to %s", path)

    def _run_folder(self) -> Path:
        while self._folder is None:
            folder = unused_name(self._root / (time.strftime("%Y-%m-%d_%H-%M-%S") + self._suffix))
            try:
                folder.mkdir(parents=True)
            except OSError as error:
                if not folder.is_dir():
                    raise InputError(f"cannot create {folder}: {error.strerror}") from error
            else:
                self._folder = folder.resolve()
        return self._folder
