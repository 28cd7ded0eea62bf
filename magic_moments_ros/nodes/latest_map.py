"""The newest snapshot, for any thread to read."""

import weakref
from collections.abc import Callable

from magic_moments_ros.errors import InputError
from magic_moments_ros.mapping import SplatMap


class LatestMap:
    def __init__(self, why_absent: Callable[[], str]) -> None:
        self.current: SplatMap | None = None
        self.problem: str | None = None
        self.run = 0
        """Counts resets and loads, after which nothing that was planned before still holds."""
        self.on_new_run: list[Callable[[], None]] = []
        self._why_absent = why_absent

    def begin_run(self, start: SplatMap | None) -> None:
        self.current, self.problem = start, None
        self.run += 1
        for listener in self.on_new_run:
            listener()

    def require(self) -> SplatMap:
        if splat_map := self.current:
            return splat_map
        raise InputError(f"there is no map yet: {self.problem or self._why_absent()}")


class Handled:
    """Knows a snapshot again, with the options that it had, but does not keep it in memory."""

    def __init__(self, splat_map: SplatMap | None = None, options: object = None) -> None:
        self._snapshot, self._options = splat_map and weakref.ref(splat_map), options

    def covers(self, splat_map: SplatMap | None, options: object = None) -> bool:
        return (splat_map and weakref.ref(splat_map), options) == (self._snapshot, self._options)
