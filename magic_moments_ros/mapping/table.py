"""The Gaussians in training, with everything that must stay aligned with them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from magic_moments_ros.core import Gaussians
from magic_moments_ros.core.adam import fresh_state
from magic_moments_ros.core.cpu.culling import CHUNK, Chunks
from magic_moments_ros.core.gaussians import MEAN, OPACITY, RECORD, ROW_WIDTH, VOTES
from magic_moments_ros.core.harmonics import pack, unpack
from magic_moments_ros.core.residuals import LINES, from_lines
from magic_moments_ros.core.scene import tables_of
from magic_moments_ros.core.specification import Scene
from magic_moments_ros.core.z_order import z_order

BIRTH = len(RECORD)  # in training, a record is followed by the keyframe that seeded it
NO_KEYFRAME = -1
TINT_TERMS = 3  # harmonics of degree 1
_UNTIDY = 0.3  # the share of the table that may change before it is sorted again


class Columns(NamedTuple):
    rows: Tensor  # [N, 16]
    state: Tensor  # [N, 32] the optimiser's
    tints: Tensor  # [N, 16]
    records: Tensor  # [N, 16]
    residuals: Tensor  # [N, 48]
    votes: Tensor  # [N, 5]
    spacings: Tensor  # [N, 1] m between the seeds that it came from
    anchors: Tensor  # [N] the numbers of the keyframes that they move with
    strikes: Tensor  # [N] recent frames that saw through the Gaussian

    @staticmethod
    def fresh(rows: Tensor, spacings: Tensor, keyframe: int) -> "Columns":
        count = len(rows)
        records = rows.new_zeros(count, ROW_WIDTH)
        records[:, BIRTH] = keyframe
        return Columns(
            rows,
            fresh_state(spacings),
            rows.new_zeros(count, ROW_WIDTH),
            records,
            rows.new_zeros(count, LINES * ROW_WIDTH),
            rows.new_zeros(count, len(VOTES)),
            spacings[:, None].contiguous(),
            rows.new_full((count,), keyframe, dtype=torch.int32),
            rows.new_zeros(count, dtype=torch.int8),
        )

    @staticmethod
    def of(gaussians: Gaussians, spacings: Tensor) -> "Columns":
        """Harmonics above degree 1 are left out."""
        columns = Columns.fresh(gaussians.rows.detach().clone(), spacings, NO_KEYFRAME)
        if gaussians.statistics is not None:
            records, columns.residuals[:] = tables_of(gaussians.statistics)
            columns.records[:, :BIRTH] = records[:, :BIRTH]
        if gaussians.harmonics is not None:
            columns.tints[:] = pack(gaussians.harmonics[:, :TINT_TERMS].detach())[0]
        if gaussians.votes is not None:
            columns.votes[:] = gaussians.votes
        return columns

    def take(self, ids: Tensor) -> "Columns":
        return Columns(*(column.index_select(0, ids) for column in self))

    def to(self, device: torch.device | str) -> "Columns":
        return Columns(*(column.to(device) for column in self))


class GaussianTable:
    """Changes cost time in proportion to their size, not to the map's.

    Neighbours lie together, so that the CPU can skip chunks of them. A removed Gaussian is only
    made invisible, until `tidy` finds enough to do.
    """

    def __init__(self, columns: Columns) -> None:
        self._storage = self.columns = columns
        self._removed = self._changes = 0
        self._chunks: Chunks | None = None
        self._hold(_sorted(columns))

    def __len__(self) -> int:
        return len(self.columns.rows) - self._removed

    @property
    def device(self) -> torch.device:
        return self.columns.rows.device

    def to(self, device: torch.device) -> "GaussianTable":
        """A copy, in which the Gaussians have other ids."""
        return GaussianTable(self.columns.to(device))

    @property
    def scene(self) -> Scene:
        return Scene(self.columns.rows, tints=self.columns.tints[None], chunks=self._chunks)

    def living(self) -> Tensor:
        return self.columns.rows[:, OPACITY].nonzero()[:, 0]

    def gaussians(self) -> Gaussians:
        """A copy."""
        columns, ids = self.columns, self.living()
        harmonics = unpack(columns.tints[None])[:, :TINT_TERMS]
        votes = columns.votes if columns.votes[:, -1].any() else None
        slots = from_lines(columns.residuals).flatten(1)
        statistics = torch.cat([columns.records[:, :BIRTH], slots], dim=1)
        return Gaussians(columns.rows, statistics, harmonics, votes).take(ids)

    def append(self, new: Columns) -> None:
        start = len(self.columns.rows)
        end = start + len(new.rows)
        if end > len(self._storage.rows):
            larger = Columns(*(c.new_empty(end + end // 2, *c.shape[1:]) for c in self.columns))
            for target, column in zip(larger, self.columns, strict=True):
                target[:start] = column
            self._storage = larger
        for target, column in zip(self._storage, _sorted(new), strict=True):
            target[start:end] = column
        self.columns = Columns(*(column[:end] for column in self._storage))
        self._changes += end - start
        if self._chunks:
            more = -(-end // CHUNK) - len(self._chunks.bounds)
            self._chunks = Chunks(np.pad(self._chunks.bounds, ((0, more), (0, 0))))
            self.moved(torch.arange(start, end, device="cpu"))

    def remove(self, ids: Tensor) -> None:
        """Drop these living and distinct Gaussians."""
        self.columns.rows[ids, OPACITY] = 0
        self._removed += len(ids)
        self._changes += len(ids)

    def moved(self, ids: Tensor | None = None) -> None:
        """To be called with the ascending ids of Gaussians that have moved or grown, or for all."""
        if self._chunks:
            places = np.arange(0, len(self.columns.rows), CHUNK) if ids is None else ids.numpy()
            self._chunks.refresh(self.columns.rows.numpy(), places)

    def tidy(self) -> None:
        """It changes the Gaussians' ids."""
        if self._changes > _UNTIDY * len(self):
            self._hold(_sorted(self.columns, self.living()))

    def _hold(self, columns: Columns) -> None:
        self._removed, self._changes = int((columns.rows[:, OPACITY] == 0).sum()), 0
        self._storage = self.columns = columns
        self._chunks = Chunks.of(columns.rows.numpy()) if columns.rows.is_cpu else None


def _sorted(columns: Columns, ids: Tensor | None = None) -> Columns:
    ids = torch.arange(len(columns.rows), device=columns.rows.device) if ids is None else ids
    if ids.is_cpu:
        ids = ids[z_order(columns.rows[:, MEAN].index_select(0, ids).numpy())]
    return columns.take(ids)
