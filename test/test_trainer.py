"""The nodes' training thread, with a mapper that works and with one that fails."""

import os
import sys
import threading
import time
from dataclasses import replace

import pytest
import torch
from recordings import messages_of, write_ros2

from magic_moments_ros.core.cpu import threads
from magic_moments_ros.io import open_recording
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.nodes.faults import Faults
from magic_moments_ros.nodes.latest_map import LatestMap
from magic_moments_ros.nodes.trainer import Trainer, snapshot_pause
from magic_moments_ros.settings import MapperSettings


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def captures(frames, tmp_path):
    return list(open_recording(write_ros2(tmp_path / "bag", messages_of(frames))).captures())


@pytest.fixture
def trainer():
    faults = Faults()
    trainer = Trainer(MapperSettings(), torch.device("cpu"), 320, LatestMap(str), faults)
    trainer.faults = faults
    trainer.start()
    yield trainer
    trainer.stop()


def fail(monkeypatch, method):
    """The list of its calls."""
    calls = []

    def failing(*_, **__):
        calls.append(method)
        raise RuntimeError(f"kernel {len(calls)} went wrong")

    monkeypatch.setattr(Mapper, method, failing)
    return calls


def offer_in_turn(trainer, captures):
    for capture in captures:
        handled = trainer.mapped + trainer.tally.dropped.total()
        trainer.offer(capture)
        wait_for(lambda n=handled: trainer.mapped + trainer.tally.dropped.total() > n)


@pytest.mark.parametrize(
    ("method", "work"),
    [("add_frame", "mapping a frame"), ("refine", "training"), ("snapshot", "making a snapshot")],
)
def test_a_failure_is_logged_once_and_stands_until_it_is_over(
    trainer, captures, monkeypatch, caplog, method, work
):
    offer_in_turn(trainer, captures[:1])
    wait_for(lambda: trainer.latest.current and not trainer.mapper.steps_owed)
    calls = fail(monkeypatch, method)
    for capture in captures[1:5]:
        before = len(calls)
        offer_in_turn(trainer, [capture])
        wait_for(lambda n=before: len(calls) > n)
    wait_for(lambda: f"{work} fails: RuntimeError('kernel" in trainer.faults.summary)
    assert caplog.text.count("Traceback") == 1
    assert len(calls) < 20
    assert trainer.tally.dropped["mapper failed"] == 4 * (method == "add_frame")
    assert trainer.latest.current is not None

    monkeypatch.undo()
    offer_in_turn(trainer, captures[5:6])
    wait_for(lambda: trainer.latest.current.keyframes[-1].stamp == captures[5].stamp)
    wait_for(lambda: not trainer.faults.summary and not trainer.mapper.steps_owed)


def test_a_loaded_map_is_let_go_once_no_check_can_go_back_to_it(trainer, captures, small_map):
    start = replace(small_map)
    trainer.restart(start)
    held = sys.getrefcount(start)
    unchecked = replace(captures[0].settings, check_geometry=False)
    offer_in_turn(trainer, [replace(captures[0], settings=unchecked)])
    assert sys.getrefcount(start) == held - 1


@pytest.mark.skipif(sys.platform != "linux", reason="only there has each thread a priority")
@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_kernel_s_threads_all_have_its_caller_s_priority(monkeypatch, order):
    monkeypatch.setattr(threads, "CORES", 4)
    threads._pool.cache_clear()
    found = {}

    def call(background):
        if background:
            threads.yield_to_other_threads()
        found[background], together = [], threading.Barrier(4 - background)

        def kernel(_):
            together.wait(60)
            found[background].append(os.nice(0))

        threads.run_jobs(kernel, 8)

    for background in order:
        (caller := threading.Thread(target=call, args=(background,))).start()
        caller.join()
    threads._pool.cache_clear()
    assert found == {False: [os.nice(0)] * 4, True: [min(19, os.nice(0) + 10)] * 3}


def test_time_spent_waiting_for_a_core_does_not_put_the_next_snapshot_off(
    trainer, captures, monkeypatch
):
    snapshot = Mapper.snapshot
    monkeypatch.setattr(Mapper, "snapshot", lambda mapper: time.sleep(1) or snapshot(mapper))
    offer_in_turn(trainer, captures[:1])
    wait_for(lambda: trainer._next_snapshot)
    assert trainer._next_snapshot - time.monotonic() <= 1


@pytest.mark.parametrize("cost", [0.001, 0.03, 0.2, 0.6])
def test_snapshots_are_a_second_apart_unless_they_would_crowd_out_training(cost):
    assert 4 * cost <= snapshot_pause(cost) <= max(1, 4 * cost)
