"""A card with little memory, which others use too."""

import numpy as np
import pytest
import torch
from map_on_both_devices import mapped

from magic_moments_ros.core.cuda import memory, rasterization
from magic_moments_ros.errors import DeviceError
from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.mapping import mapper as mapper_module
from magic_moments_ros.planning import score_views


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(memory, "_PAUSES", (0.0,) * len(memory._PAUSES))


@pytest.fixture
def mapper(card, frames):
    mapper = mapped(frames[:8], "cuda", steps_per_frame=1)
    mapper.shrinkages = []
    mapper.on_shrinkage = mapper.shrinkages.append
    return mapper


def size_of(mapper):
    splat_map = mapper.snapshot()
    return len(splat_map.gaussians), len(splat_map.keyframes)


@pytest.mark.parametrize("variance", ["reducible", "total"])
def test_scoring_stays_within_half_of_the_free_memory(card, small_map, variance):
    gaussians, camera = small_map.gaussians.to("cuda"), small_map.camera.resized(16, 12)
    far_back = small_map.path[5] @ np.array(
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, -30], [0, 0, 0, 1]]
    )

    def peak_and_scores():
        card.peak = before = card.used
        scores = score_views(gaussians, camera, [far_back] * 24, variance)
        return card.peak - before, scores

    unbounded, expected = peak_and_scores()
    card.capacity = card.used + (free := unbounded // 2)
    peak, scores = peak_and_scores()
    assert peak < free / 2
    assert scores == pytest.approx(expected, rel=1e-5)


def test_scoring_takes_fewer_views_when_memory_goes_meanwhile(card, small_map, monkeypatch):
    gaussians, camera = small_map.gaussians.to("cuda"), small_map.camera.resized(16, 12)
    expected = score_views(gaussians, camera, small_map.path)
    card.capacity = (card.used + card.peak) // 2
    monkeypatch.setattr(rasterization, "_views_at_once", lambda _: 100)
    assert score_views(gaussians, camera, small_map.path) == pytest.approx(expected, rel=1e-5)


def test_a_passing_shortage_costs_nothing(card, mapper, monkeypatch):
    before, steps, capacity = size_of(mapper), mapper.steps, card.capacity
    card.capacity = card.used
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: setattr(card, "capacity", capacity))
    mapper.refine()
    assert card.capacity == capacity
    assert (size_of(mapper), mapper.steps, mapper.shrinkages) == (before, steps + 1, [])


def test_a_lasting_shortage_is_owned_up_to_and_then_made_good(card, mapper, frames, caplog):
    before, capacity = mapper.snapshot().to("cpu"), card.capacity
    card.peak = card.used
    mapper.add_frame(frames[7])
    card.capacity = int(0.8 * card.peak)
    mapper.add_frame(frames[7])
    shrinkage = mapper.shrinkages[0]
    assert str(shrinkage) in caplog.text
    assert shrinkage.gaussians < len(shrinkage.whole.gaussians) >= len(before.gaussians)
    assert shrinkage.whole.gaussians.device.type == "cpu"
    assert (
        mean_psnr(shrinkage.whole.gaussians, frames[:8])
        > mean_psnr(before.gaussians, frames[:8]) - 0.3
    )

    card.capacity = capacity
    left, _ = size_of(mapper)
    for frame in frames[8:]:
        mapper.add_frame(frame)
    unhindered, _ = size_of(mapped(frames, "cpu", steps_per_frame=1))
    assert size_of(mapper)[0] - left > 0.9 * (unhindered - len(before.gaussians))


def test_a_card_that_another_program_fills_leaves_the_map_whole(card, mapper, frames):
    before, capacity = size_of(mapper), card.capacity
    card.capacity = 0
    for work in (mapper.refine, lambda: mapper.add_frame(frames[8])):
        with pytest.raises(DeviceError, match="no memory even for a smaller map"):
            work()
    assert (size_of(mapper), mapper.shrinkages) == (before, [])
    card.capacity = capacity
    mapper.add_frame(frames[8])
    gaussians = mapper.snapshot().gaussians
    assert (gaussians.device.type, len(gaussians) > before[0]) == ("cuda", True)


def test_a_loop_closure_that_is_tried_again_moves_the_map_once(card, mapper, monkeypatch):
    before, capacity = mapper.snapshot().gaussians.means.cpu(), card.capacity
    shift = np.eye(4)
    shift[0, 3] = 1
    card.capacity = card.used + 200 * len(before)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: setattr(card, "capacity", capacity))
    mapper.correct([mapper_module.corrections.Correction(0, shift)])
    assert card.capacity == capacity
    moves = mapper.snapshot().gaussians.means.cpu() - before
    assert (moves - torch.tensor([1, 0, 0])).abs().max() < 1e-5
