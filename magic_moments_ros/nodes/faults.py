"""Work that recurs in a node, and may fail each time."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from magic_moments_ros.errors import DeviceError, InputError

_log = logging.getLogger(__name__)


class Faults:
    """A fault is logged once, and stands in the diagnostics until that work next succeeds."""

    def __init__(self) -> None:
        self._standing: dict[str, str] = {}
        self._logged: set[tuple[object, ...]] = set()

    @property
    def summary(self) -> str:
        return "; ".join(self._standing.copy().values())

    def fails(self, work: str) -> bool:
        return work in self._standing

    def clear(self) -> None:
        self._standing, self._logged = {}, set()

    @contextmanager
    def watching(self, work: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            explains_itself = isinstance(error, InputError | DeviceError)
            account = f"{work} fails: {error if explains_itself else repr(error)}"
            self._standing[work] = account
            origin = traceback.extract_tb(error.__traceback__)[-1]
            if (key := (work, type(error), origin.filename, origin.lineno)) not in self._logged:
                self._logged.add(key)
                _log.error(
                    "%s", account if explains_itself else f"{account}\n{traceback.format_exc()}"
                )
        else:
            self._standing.pop(work, None)
