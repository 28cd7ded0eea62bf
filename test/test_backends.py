"""Each back end against the dense reference."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import reference
import torch

from magic_moments_ros.core import Camera, Gaussians, adam, cpu
from magic_moments_ros.core.backends import backend_for
from magic_moments_ros.core.cpu import culling
from magic_moments_ros.core.cpu.culling import Chunks
from magic_moments_ros.core.cpu.geometry import lenses_of
from magic_moments_ros.core.cpu.threads import limit_cores
from magic_moments_ros.core.harmonics import rows_seen_from
from magic_moments_ros.core.scene import scene_of
from magic_moments_ros.core.specification import EXACT, Gradients, Precision, Scene
from magic_moments_ros.core.variance import own_variances, recipe_for, terms_of
from magic_moments_ros.mapping.loss import depth_square_mix
from magic_moments_ros.mapping.training import adam_rule


@pytest.fixture
def target(device):
    """A back end and its device."""
    return backend_for(torch.device(device)), device


@pytest.mark.parametrize(
    ("seed", "order", "channels"), [(0, 2, 3), (1, 2, 0), (2, 1, 0), (3, 2, 3)]
)
def test_images_and_gradients_match_the_reference(target, seed, order, channels):
    backend, device = target
    gaussians, camera = reference.random_scene(seed)
    extras = gaussians.statistics[:, 1 : 1 + channels]
    exact_rows, exact_extras = (t.double().requires_grad_() for t in (gaussians.rows, extras))
    expected = reference.power_sums(exact_rows, exact_extras, camera, order)
    clear = reference.clear_of_thresholds(exact_rows.detach(), camera)
    assert clear.float().mean() > 0.98
    assert expected[0].max() > 0.999

    scene = Scene(gaussians.rows.to(device), extras.to(device))
    view = backend.rasterize(scene, camera, order, probes=3)
    assert ((view.sums.cpu() - expected) * clear).abs().max() < 1e-4

    random = torch.Generator().manual_seed(seed)
    d_sums = torch.randn(expected.shape, generator=random) * clear
    probes = torch.rand(3, *clear.shape, generator=random) * clear
    ids, *gradients = view.backward(torch.cat([d_sums, probes]).to(device))
    d_rows, d_extras = (
        torch.zeros(len(gaussians), g.shape[1]).index_copy(0, ids.cpu(), g.cpu()) for g in gradients
    )
    (expected * d_sums).sum().backward()
    weights, _ = reference.weights_of(exact_rows.detach(), camera)
    probed = torch.einsum("nhw,phw->np", weights, probes.double())
    wanted = torch.cat([exact_rows.grad[:, :14], exact_extras.grad, probed], 1)
    error = torch.cat([d_rows[:, :14], d_extras[:, : channels + 3]], 1) - wanted
    assert (error.abs().amax(0) / wanted.abs().amax(0)).max() < 1e-3


@pytest.mark.parametrize(("order", "channels"), [(0, 0), (0, 1), (2, 3)])
def test_several_views_at_once_with_another_dilation(target, order, channels):
    backend, device = target
    gaussians, camera = reference.random_scene(5, count=60, size=(20, 15))
    cameras = [camera, camera.at(reference.random_scene(6)[1].T_world_camera), camera]
    rows, extras = gaussians.rows, gaussians.statistics[:, 1 : 1 + channels]
    scene, poses = Scene(rows.to(device), extras.to(device)), [c.T_world_camera for c in cameras]
    sums = backend.rasterize_views(scene, camera, np.array(poses), order, Precision(0.05)).cpu()
    for actual, view in zip(sums, cameras, strict=True):
        expected = reference.power_sums(rows.double(), extras.double(), view, order, 0.05)
        clear = reference.clear_of_thresholds(rows.double(), view, 0.05)
        assert ((actual - expected) * clear).abs().max() < 1e-4


@pytest.mark.parametrize("terms", [3, 8, 15])
def test_tints_and_doubts_match_the_reference(target, terms):
    backend, device = target
    plain, camera = reference.random_scene(terms)
    harmonics = torch.rand(len(plain), terms, 3, generator=torch.manual_seed(0)) - 0.5
    gaussians = Gaussians(plain.rows, plain.statistics, harmonics)
    rows = rows_seen_from(gaussians, camera.T_world_camera).double()
    expected = reference.power_sums(
        rows, own_variances(gaussians, camera, terms_of(plain, "total")).double(), camera, 1
    )
    scene = recipe_for(gaussians.to(device), "total").scene(gaussians.to(device))
    actual = backend.rasterize_views(scene, camera, camera.T_world_camera[None], 1, EXACT)[0].cpu()
    error = (actual - expected) * reference.clear_of_thresholds(rows, camera)
    assert (error.abs().amax((1, 2)) / expected.amax((1, 2))).max() < 1e-4


def test_a_mixture_of_squared_depth_has_the_gradient_of_that_plane(target):
    backend, device = target
    gaussians, camera = reference.random_scene(2)
    scene = Scene(gaussians.rows.to(device))
    whole = backend.rasterize(scene, camera, 2)
    mixed = backend.rasterize(scene._replace(mix=depth_square_mix(torch.device(device))), camera, 1)
    d_sums = torch.randn(whole.sums.shape, generator=torch.manual_seed(0)).to(device)
    d_sums[5:8] = 0
    expected, actual = whole.backward(d_sums).rows, mixed.backward(d_sums[[0, 1, 2, 3, 4, 8]]).rows
    assert (actual - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("count", [100, 3000])
def test_sampling_matches_the_full_pass(target, count):
    backend, device = target
    gaussians, camera = reference.random_scene(4, count=count, size=(20, 15))
    scene = recipe_for(gaussians, "total").scene(gaussians.to(device))
    scene, precision = scene._replace(mix=scene.mix[:1].to(device)), Precision(0.02)
    poses = np.array([camera.T_world_camera, reference.random_scene(6)[1].T_world_camera])
    expected = backend.rasterize_views(scene, camera, poses, 0, precision)
    error = (backend.sample_views(scene, camera, poses, precision) - expected).abs()
    assert error[:, 0].max() < 0.011  # a ray does not stop short of its last Gaussian
    assert error[:, 1].mean() < 0.01 * expected[:, 1].mean()


@pytest.mark.parametrize("shuffled", [False, True])
def test_chunks_skip_what_is_out_of_sight_and_change_no_result(shuffled):
    gaussians, camera = reference.random_scene(2, count=3200)
    rows = gaussians.rows.repeat(10, 1)
    rows[3200:, :3] -= torch.tensor(camera.T_world_camera[:3, 2]) * torch.arange(28_800)[:, None]
    rows = rows[torch.randperm(len(rows), generator=torch.manual_seed(0))] if shuffled else rows
    scene = scene_of(Gaussians(rows))
    assert (len(scene.chunks.order) > 0) == shuffled
    assert torch.equal(*(cpu.rasterize(s, camera, 2).sums for s in (scene, Scene(rows))))
    lens = lenses_of(camera, camera.T_world_camera[None], EXACT)
    assert len(culling.chunks_in_view(scene.chunks.bounds, lens)) < 0.2 * len(scene.chunks.bounds)


def test_a_draft_pass_is_close_to_the_exact_one():
    gaussians, camera = reference.random_scene(3, count=2000, size=(90, 70))
    exact, draft = (
        cpu.rasterize(Scene(gaussians.rows), camera, 2, precision=precision).sums[:4]
        for precision in (EXACT, Precision(faintest=1 / 64, darkest=0.01))
    )
    assert 0 < (exact - draft).abs().mean() < 0.005


@pytest.mark.parametrize("count", [0, 1])
def test_nothing_in_view_gives_zeros(target, count):
    backend, device = target
    rows = torch.ones(count, 16, device=device)
    rows[:, 2] = -5
    view = backend.rasterize(Scene(rows), Camera(9, 9, 4, 4, 9, 9), 1, probes=3)
    assert view.sums.shape == (5, 9, 9)
    assert not view.sums.any()
    gradients = view.backward(view.canvas().fill_(1))
    assert [tuple(part.shape) for part in gradients] == [(0,), (0, 16), (0, 16)]


def test_adam_matches_torch_on_natural_parameters(target):
    backend, device = target
    rows = reference.random_scene(0, count=50)[0].rows.to(device)
    rows[:, 10], rows[:, 11:14] = 0.4, 0.5
    before, rule = rows.clone(), adam_rule(torch.device(device), pace=0.01)
    state = adam.fresh_state(rows.new_full((50,), 0.5))

    def plain(natural):
        parts = natural[:, :3], natural[:, 3:6].exp(), natural[:, 6:10], natural[:, 10:11].sigmoid()
        return torch.cat([*parts, natural[:, 11:]], 1)

    start = rows.double()
    start[:, 3:6], start[:, 10] = start[:, 3:6].log(), start[:, 10].logit()
    steps = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.Adam([steps], lr=1, betas=(adam.BETA_1, adam.BETA_2), eps=1e-20)
    rate = rule.rate + 0.5 * rule.rate_per_reach
    ids = torch.arange(0, 50, 2, device=device)
    for step in range(5):
        d_rows = torch.randn(25, 16, generator=torch.Generator().manual_seed(step)).to(device)
        d_rows[0] = 0
        backend.adam_step(rows, state, Gradients(ids, d_rows, d_rows[:, :0]), rule)
        optimizer.zero_grad()
        (plain(start + steps * rate)[ids] * d_rows).sum().backward()
        optimizer.step()
    expected = plain(start + steps.detach() * rate) - before
    assert expected[2].abs().max() > 1e-4
    torch.testing.assert_close((rows - before).double(), expected, atol=2e-6, rtol=1e-2)


def _pass(seed=0, cores=None):
    if cores:
        limit_cores(cores)
    gaussians, camera = reference.random_scene(seed, count=9000, size=(200, 150))
    view = cpu.rasterize(Scene(gaussians.rows, gaussians.statistics[:, :3]), camera, 2)
    return view.sums, view.backward(view.sums).rows


def test_results_do_not_depend_on_threads_or_on_concurrent_callers():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda cores: _pass(cores=cores), [1, 2, 3, 8])
    for other in others:
        assert all(torch.equal(a, b) for a, b in zip(first, other, strict=True))


def test_many_batches_match_the_reference():
    gaussians, camera = reference.random_scene(7, count=14_000, size=(40, 34))
    rows = gaussians.rows
    rows[:, 3:6] *= 0.05
    rows[:, 10] *= 0.1
    clear = reference.clear_of_thresholds(rows.double(), camera)
    expected = reference.power_sums(rows.double(), rows[:, :0].double(), camera, 2)
    assert clear.float().mean() > 0.9
    assert ((cpu.rasterize(Scene(rows), camera, 2).sums - expected) * clear).abs().max() < 1e-4


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), -float("inf"), 1e30, 0.0, -1.0])
@pytest.mark.parametrize("columns", [slice(0, 3), slice(3, 6), slice(6, 10), slice(10, 11)])
def test_broken_geometry_reaches_neither_images_nor_other_gradients(poison, columns):
    gaussians, camera = reference.random_scene(1)
    rows = gaussians.rows
    rows[::7, columns] = poison
    view = cpu.rasterize(Scene(rows, chunks=Chunks.of(rows.numpy())), camera, 2)
    assert torch.equal(view.sums, cpu.rasterize(Scene(rows), camera, 2).sums)
    ids, d_rows, _ = view.backward(torch.ones_like(view.sums))
    assert view.sums.isfinite().all()
    assert d_rows[ids % 7 != 0].isfinite().all()


@pytest.mark.parametrize(
    ("poison", "columns"),
    [
        *product([np.nan, -np.inf, 0.0, -1.0], [np.s_[0:3], 2, np.s_[3:6], np.s_[6:10], 10]),
        *product([np.inf, 1e30], [np.s_[0:3], 2, np.s_[3:6]]),
        (np.nan, np.s_[:]),
    ],
    ids=str,
)
def test_broken_geometry_is_drawn_as_the_cpu_draws_it(target, poison, columns):
    backend, device = target
    gaussians, camera = reference.random_scene(1)
    gaussians.rows[::7, columns] = poison

    def outcome(backend, rows):
        view = backend.rasterize(Scene(rows), camera, 1)
        ids, d_rows, _ = (part.cpu() for part in view.backward(torch.ones_like(view.sums)))
        return view.sums.cpu(), torch.zeros(len(rows), 16).index_copy(0, ids, d_rows)

    sums, d_rows = outcome(backend, gaussians.rows.to(device))
    expected, d_expected = outcome(cpu, gaussians.rows)
    assert (sums - expected).abs().mean() < 1e-4
    assert (d_rows - d_expected).abs().mean() < 1e-3 * d_expected.abs().mean()


def test_passes_leak_no_memory():
    def held_after(passes):
        for _ in range(passes):
            _pass()
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        return len(tracemalloc.take_snapshot().filter_traces([arrays]).traces)

    tracemalloc.start()
    try:
        assert held_after(2) + 20 > held_after(20)
    finally:
        tracemalloc.stop()


def _render_in_child():
    gaussians = Gaussians(torch.ones(1, 16))
    view = cpu.rasterize(Scene(gaussians.rows), Camera(9, 9, 4, 4, 99, 99), 2)
    os._exit(0 if view.sums.numpy().any() else 1)


def test_a_forked_child_can_render():
    _pass()
    child = multiprocessing.get_context("fork").Process(target=_render_in_child)
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 0


def test_eight_lanes_on_a_plain_cpu_match_the_reference(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "cpu-0-2-3 or natural_parameters[cpu]"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    result = subprocess.run(command, env=os.environ | plain, capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout
