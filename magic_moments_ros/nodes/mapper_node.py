"""The `mapper` node."""

from concurrent.futures import Future
from typing import Any

from std_srvs.srv import SetBool, Trigger

from magic_moments_ros.core import choose_device
from magic_moments_ros.errors import InputError
from magic_moments_ros.io import load_map
from magic_moments_ros.io.map_files import NO_STATISTICS
from magic_moments_ros.io.rvl import warm_up_rvl
from magic_moments_ros.mapping import SplatMap
from magic_moments_ros.mapping.mapper import warm_up_mapping
from magic_moments_ros.mapping.shrinkage import Shrinkage
from magic_moments_ros.mapping.table import TINT_TERMS
from magic_moments_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health
from magic_moments_ros.nodes.camera_input import CameraInput
from magic_moments_ros.nodes.latest_map import LatestMap
from magic_moments_ros.nodes.loop_closures import LoopClosures
from magic_moments_ros.nodes.map_outputs import MapOutputs
from magic_moments_ros.nodes.saving import MapKeeper
from magic_moments_ros.nodes.trainer import Trainer
from magic_moments_ros.settings import DeviceSettings, MapperNodeSettings, MapperSettings
from magic_moments_ros.srv import LoadMap, SaveMap

_AUTOSAVE_POLL = 0.5  # s


class MapperNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = self.read_settings(MapperNodeSettings)
        mapping = self.read_settings(MapperSettings)
        self.device = choose_device(self.read_settings(DeviceSettings).device)
        self.input = CameraInput(self, self.device)
        self.latest = LatestMap(
            lambda: self.faults.summary or self.input.problem or "no frame has been mapped"
        )
        self._trainer = Trainer(
            mapping, self.device, self.input.auto_width, self.latest, self.faults
        )
        self._trainer.on_shrinkage = self._on_shrinkage
        self._keeper = MapKeeper(self._settings, self.get_namespace())  # used among the chores
        self._autosaving: Future[None] | None = None
        self._given_up: str | None = None
        if self._settings.initial_map:
            self._restart(load_map(self._settings.initial_map))
        warm_up_mapping(self.device)
        warm_up_rvl()

    def start(self) -> None:
        super().start()
        self._outputs = MapOutputs(self, self._settings, self.latest, self.input)
        self._closures = LoopClosures(self, self.input, self._trainer)
        self.serve(SaveMap, "mapper/save_map", self._save, slow=True)
        self.serve(LoadMap, "mapper/load_map", self._load, slow=True)
        self.serve(Trigger, "mapper/reset", self._reset, slow=True)
        self.serve(SetBool, "mapper/pause", self._pause)
        self.every(_AUTOSAVE_POLL, self._autosave_soon)
        self.input.listeners.append(self._trainer.offer)
        self.input.start()
        self._trainer.start()

    def stop(self) -> None:
        self._trainer.stop()
        self._outputs.stop()
        super().stop()
        self._keeper.autosave(self.latest.current, now=True)

    def _autosave_soon(self) -> None:
        if self._autosaving is None or self._autosaving.done():
            self._autosaving = self.chores.submit(self._autosave)

    def _autosave(self) -> None:
        with self.faults.watching("saving"):
            self._keeper.autosave(self.latest.current)

    def _on_shrinkage(self, shrinkage: Shrinkage) -> None:
        """The whole map ends this run's folder, so that no smaller one is saved over it."""

        def keep() -> None:
            with self.faults.watching("saving"):
                self._keeper.autosave(shrinkage.whole, now=True)
            kept = self._keeper.last_path
            self._keeper.begin_run(None)
            self._given_up = f"{shrinkage}{f'; the map from before is in {kept}' if kept else ''}"

        self.chores.submit(keep)

    def _restart(self, start: SplatMap | None) -> None:
        self._keeper.autosave(self.latest.current, now=True)
        self._trainer.restart(start)
        self._keeper.begin_run(self.latest.current)
        self._given_up = None

    def _save(self, request: Any, response: Any) -> str:
        splat_map = self.latest.require()
        response.path = str(self._keeper.save(splat_map, request.path, request.overwrite))
        return f"saved {len(splat_map.gaussians)} Gaussians to {response.path}"

    def _load(self, request: Any, _: Any) -> str:
        path = request.path or self._keeper.last_path
        if not path:
            raise InputError("give a path: this run has saved no map")
        splat_map = load_map(path)
        self._restart(splat_map)
        gaussians = splat_map.gaussians
        notes = [f"loaded {len(gaussians)} Gaussians and {len(splat_map.keyframes)} keyframes"]
        notes += [NO_STATISTICS] * (gaussians.statistics is None)
        notes += ["new frames will drop its harmonics above degree 1"] * (
            gaussians.harmonics is not None and gaussians.harmonics.shape[1] > TINT_TERMS
        )
        return "; ".join(notes)

    def _reset(self, *_: Any) -> str:
        self._restart(None)
        return "the map is empty"

    def _pause(self, request: Any, _: Any) -> str:
        self._trainer.pause(request.data)
        return "paused" if request.data else "mapping"

    def health(self) -> Health:
        trainer, splat_map = self._trainer, self.latest.current
        figures = self.input.figures(trainer.tally) | {
            "frames mapped": trainer.mapped,
            "latency (ms)": round(1000 * trainer.latency),
            "gaussians": len(splat_map.gaussians) if splat_map else 0,
            "keyframes": len(splat_map.keyframes) if splat_map else 0,
            "steps": trainer.mapper.steps,
            "steps owed": trainer.mapper.steps_owed,
            "device": self.device,
            "saved to": self._keeper.last_path or "",
        }
        if problem := self._keeper.problem or self.latest.problem:
            return ERROR, problem, figures
        troubles = self._closures.problem, self._given_up, self.input.problem
        if problem := "; ".join(filter(None, troubles)):
            return WARN, problem, figures
        return OK, "paused" if trainer.paused else self.input.ended or "mapping", figures
