"""Handing maps to readers in other processes, over `mapper/snapshot`."""

import io
import math
import secrets
import tempfile
import threading
import time
from collections import deque
from typing import Any

import numpy as np
import torch

from magic_moments_ros.core import Camera
from magic_moments_ros.core.scene import scene_of
from magic_moments_ros.errors import InputError
from magic_moments_ros.io.ply import read_ply, write_ply
from magic_moments_ros.msg import DepthScan, MapPiece
from magic_moments_ros.nodes.base import BaseNode, as_sequence
from magic_moments_ros.nodes.latest_map import Handled, LatestMap
from magic_moments_ros.planning.scans import Scan, ScannedMap, own_scans

_TOPIC = "mapper/snapshot"
_MAX_PIECES = 200
_MIN_PIECE = 1 << 18  # bytes
_QUEUE = 2 * _MAX_PIECES
_BYTES_PER_SECOND = 20e6  # larger maps are sent less often
_REPEAT = 10.0  # s; for a reader that took another's place unnoticed


class SnapshotSender:
    def __init__(self, node: BaseNode, latest: LatestMap) -> None:
        self._publisher = node.create_publisher(MapPiece, _TOPIC, _QUEUE)
        self._latest, self._run = latest, latest.run
        self._sent = Handled()
        self._readers = 0
        self._sent_at, self._rest = -math.inf, 0.0

    def send(self) -> None:
        """If there is a reader that lacks the map. A piece that counts none ends a run."""
        run, splat_map = self._latest.run, self._latest.current
        readers, waited = self._publisher.get_subscription_count(), time.monotonic() - self._sent_at
        due = waited > self._rest + (_REPEAT if self._sent.covers(splat_map) else 0)
        joined, self._readers = readers > self._readers, readers
        restarted, self._run = run != self._run, run
        if not (readers and (due or joined or restarted)):
            return
        self._sent, self._sent_at = Handled(splat_map), time.monotonic()
        number, self._rest = secrets.randbits(63), 0.0
        if restarted or splat_map is None:
            self._publisher.publish(MapPiece(snapshot=number))
        if splat_map is None:
            return
        stream = io.BytesIO()
        write_ply(stream, splat_map)
        data = np.frombuffer(stream.getbuffer(), np.uint8)
        self._rest = len(data) / _BYTES_PER_SECOND
        pieces = np.array_split(data, min(_MAX_PIECES, math.ceil(len(data) / _MIN_PIECE)))
        scans = [_message_of(scan) for scan in own_scans(splat_map)]
        share = math.ceil(len(scans) / len(pieces))
        for index, piece in enumerate(pieces):
            message = MapPiece(
                snapshot=number, index=index, count=len(pieces), data=as_sequence(piece)
            )
            message.scans = scans[index * share : (index + 1) * share]
            if index == len(pieces) - 1:
                message.path = as_sequence(splat_map.path)
            self._publisher.publish(message)


class SnapshotReceiver:
    """The node's thread only collects the pieces. Only the newest snapshot that waits is read."""

    def __init__(self, node: BaseNode, device: torch.device) -> None:
        self._node, self._device = node, device
        self.latest = LatestMap(lambda: f"none has come on {node.resolve_topic_name(_TOPIC)}")
        self._pieces: list[MapPiece] = []
        self._waiting: deque[tuple[int, list[MapPiece]]] = deque(maxlen=1)  # each with its run
        self._lock = threading.Lock()
        node.create_subscription(MapPiece, _TOPIC, self._receive, _QUEUE)

    def _receive(self, piece: MapPiece) -> None:
        if piece.count == 0:
            with self._lock:
                self.latest.begin_run(None)
            return
        if piece.index == 0:
            self._pieces = []
        elif piece.index != len(self._pieces) or piece.snapshot != self._pieces[0].snapshot:
            return
        self._pieces.append(piece)
        if len(self._pieces) == piece.count:
            self._waiting.append((self.latest.run, self._pieces))
            self._pieces = []
            self._node.chores.submit(self._read)

    def _read(self) -> None:
        if not self._waiting:
            return
        run, pieces = self._waiting.pop()
        with self._node.faults.watching("reading a snapshot"):
            try:
                splat_map = _map_in(pieces).to(self._device)
            except (InputError, OSError, ValueError) as error:
                self.latest.problem = f"a snapshot cannot be read: {error}"
                raise InputError(str(error)) from error
            scene_of(splat_map.gaussians)  # here, so that no frame waits for it
            with self._lock:
                if run == self.latest.run:
                    self.latest.current, self.latest.problem = splat_map, None


def _map_in(pieces: list[MapPiece]) -> ScannedMap:
    """By way of a file: plyfile maps one into memory, but reads a stream value by value."""
    with tempfile.TemporaryFile() as file:
        file.writelines(piece.data for piece in pieces)
        file.seek(0)
        splat_map = read_ply(file)[0]
    path = np.reshape(pieces[-1].path, (-1, 4, 4))
    scans = tuple(map(_scan_of, (scan for piece in pieces for scan in piece.scans), path))
    parts: dict[str, Any] = vars(splat_map) | {"path": path, "scans": scans}
    return ScannedMap(**parts)


def _message_of(scan: Scan) -> DepthScan:
    return DepthScan(
        stamp=scan.stamp,
        intrinsics=scan.camera.intrinsics,
        width=scan.camera.width,
        height=scan.camera.height,
        depth=as_sequence(scan.depth.view(np.uint16)),
    )


def _scan_of(message: DepthScan, pose: np.ndarray) -> Scan:
    fx, fy, cx, cy = message.intrinsics
    depth = np.frombuffer(message.depth, np.float16).reshape(message.height, message.width)
    return Scan(Camera(fx, fy, cx, cy, message.width, message.height, pose), depth, message.stamp)
