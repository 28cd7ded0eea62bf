"""Whole jobs on the device `cuda`, through gsplat's own kernels, against the same on the CPU."""

import json
from dataclasses import replace

import gsplat_on_host
import numpy as np
import pytest
import reference
import torch
from map_on_both_devices import TOLERANCE, held_out_psnr, mapped

from magic_moments_ros.cli.main import main
from magic_moments_ros.core import Camera, Gaussians, gaussian_weights, render, render_features
from magic_moments_ros.core.poses import pose_from
from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.io import load_map, save_map
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.mapping import mapper as mapper_module
from magic_moments_ros.mapping.corrections import Correction
from magic_moments_ros.planning import plan_views, score_views
from magic_moments_ros.planning.fisher import fisher_scores
from magic_moments_ros.planning.planner import warm_up_planning
from magic_moments_ros.settings import MapperSettings

pytestmark = pytest.mark.usefixtures("cuda")
VARIANCES = "total", "reducible", "rendering"
CAMERA = Camera(20, 20, 11.5, 8.5, 24, 18)


@pytest.fixture
def small(frames):
    """Labelled by depth."""
    halved = [frame.downscaled(2) for frame in frames[:8]]
    return [replace(f, labels=(2 * f.depth).astype(np.int32)) for f in halved]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there, torch.ones(3)]),
        lambda there: torch.ones(3)[there > 0],
        lambda there: there.index_select(0, torch.tensor([0])),
        lambda there: there.__setitem__(there > 0, torch.ones(3)),
        lambda there: there[1:].double().numpy(),
        lambda there: np.asarray(there.new_zeros(2)),
        lambda there: torch.rand(3, generator=torch.Generator(), device=there.device),
    ],
)
def test_the_card_refuses_a_tensor_on_the_wrong_device(mistake):
    mistake(torch.ones(3))
    with pytest.raises((RuntimeError, TypeError), match="cuda"):
        mistake(torch.ones(3, device="cuda"))


@pytest.mark.parametrize("variance", VARIANCES)
def test_an_empty_map(variance):
    assert not render(Gaussians.empty("cuda"), CAMERA, variance).coverage.any()
    scores = [
        score_views(Gaussians.empty(d), CAMERA, [np.eye(4)], variance) for d in ("cuda", "cpu")
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_nothing_in_view_with_more_extras_than_a_row_has_columns():
    rows = torch.ones(3, 16, device="cuda")
    rows[:, 2] = -5
    view = render(Gaussians(rows, votes=rows.new_ones(3, 5)), CAMERA)
    assert not view.coverage.any()
    assert (view.label == -1).all()
    assert not gaussian_weights(Gaussians(rows), CAMERA, torch.ones(20, 18, 24)).any()
    values = rows.new_ones(3, 2).requires_grad_()
    render_features(Gaussians(rows), CAMERA, values).mean().nansum().backward()
    assert not values.grad.any()


def test_labels_and_weights_in_inference_mode():
    """Their pass has a backward, though the caller wants no gradient."""

    @torch.inference_mode()
    def totals(device):
        gaussians, camera = reference.random_scene(1)
        gaussians = replace(gaussians, votes=torch.ones(len(gaussians), 5)).to(device)
        sums = render(gaussians, camera).semantic_variance, gaussian_weights(gaussians, camera)
        return [float(part.sum()) for part in sums]

    assert totals("cuda") == pytest.approx(totals("cpu"), rel=1e-4)


@pytest.mark.parametrize("variance", VARIANCES)
def test_variances_labels_and_scores_of_one_map(small, frames, variance):
    gaussians = mapped(small, "cpu").snapshot().gaussians
    poses = [frame.camera.T_world_camera for frame in frames]

    def read(device):
        on_device, camera = gaussians.to(device), small[3].camera
        scores = score_views(on_device, camera, poses, variance)
        return render(on_device, camera, variance).arrays() | {"scores": scores}

    with gsplat_on_host.no_numba():
        actual = read("cuda")
    expected = read("cpu")
    for name in ("color", "color_variance", "depth_variance", "semantic_variance"):
        assert np.abs(actual[name] - expected[name]).mean() < 1e-3 * expected[name].mean(), name
    assert (actual["label"] == expected["label"]).mean() > 0.999
    # The CPU's scores skip faint rims.
    assert actual["scores"] == pytest.approx(expected["scores"], rel=0.06)


def test_all_that_a_mapper_does(small, tmp_path, monkeypatch):
    """Upkeep, both budgets, a moved object, a loop closure, and carrying on from a file."""
    pytest.importorskip("plyfile")
    monkeypatch.setattr(mapper_module, "_UPKEEP_PERIOD", 10)
    boxed = small[0].depth.copy()
    boxed[6:30, 8:40] = 0.6
    frames = [replace(small[0], depth=boxed), *[small[0]] * 3, *small]
    motion = pose_from((1, 2, 3), (0.3, -0.2, 0.6, 0.7))
    moved = [replace(f, camera=f.camera.at(motion @ f.camera.T_world_camera)) for f in small]

    def outcome(device):
        mapper = mapped(frames, device, steps_per_frame=4, max_gaussians=1000, max_keyframes=5)
        mapper.correct([Correction(0, motion)])
        saved = load_map(save_map(mapper.snapshot(), tmp_path / f"{device}.ply"))
        resumed = Mapper(MapperSettings(max_gaussians=1000), device, saved)
        resumed._coarsen()
        resumed.add_frame(moved[0])
        gaussians = resumed.snapshot().gaussians
        assert gaussians.device.type == device
        return mean_psnr(gaussians, moved), len(gaussians)

    with gsplat_on_host.no_numba():
        psnr, count = outcome("cuda")
    cpu_psnr, cpu_count = outcome("cpu")
    assert cpu_psnr > 20
    assert psnr == pytest.approx(cpu_psnr, abs=TOLERANCE)
    assert count == pytest.approx(cpu_count, rel=0.05)


@pytest.mark.parametrize("columns", [np.s_[0:3], np.s_[3:6], 10, np.s_[:]], ids=str)
def test_rows_with_nan_spoil_neither_training_nor_variance(small_map, frames, columns):
    rows = small_map.gaussians.rows.clone()
    rows[::9, columns] = torch.nan
    start = replace(small_map, gaussians=replace(small_map.gaussians, rows=rows))

    def outcome(device):
        mapper = Mapper(MapperSettings(), device, start)
        mapper.add_frame(frames[3])
        gaussians = mapper.snapshot().gaussians
        view = render(gaussians, frames[3].camera)
        broken = int(gaussians.rows.isnan().any(1).sum())
        return broken, float(view.color.mean()), float(view.color_variance.mean())

    actual = outcome("cuda")
    assert actual == pytest.approx(outcome("cpu"), rel=0.03)
    assert actual[0] == len(rows[::9])


def test_photographs_without_depth(small_map, frames, monkeypatch):
    monkeypatch.setattr(mapper_module, "_UPKEEP_PERIOD", 4)
    photo = replace(frames[0].downscaled(4), background=(1.0, 1.0, 1.0))
    start = replace(small_map, gaussians=small_map.gaussians.take(torch.arange(500)), keyframes=())

    def count(device):
        mapper = Mapper(MapperSettings(), device, start)
        mapper.add_frame(photo)
        return len(mapper.snapshot().gaussians)

    assert count("cuda") == pytest.approx(count("cpu"), rel=0.02)
    assert count("cpu") > 500


def test_the_planner(small_map, frames):
    warm_up_planning(torch.device("cuda"))
    on_card = Mapper(device="cuda", start=small_map).snapshot()
    actual, expected = (plan_views(each, count=3) for each in (on_card, small_map))
    assert actual.gains[actual.best] == pytest.approx(expected.gains[expected.best], rel=0.06)
    # Without keyframes, free space comes from renders.
    assert plan_views(replace(on_card, keyframes=())).best
    cameras = [frame.downscaled(4).camera for frame in frames[::4]]
    scores = [fisher_scores(each.gaussians, cameras[:1], cameras) for each in (on_card, small_map)]
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_the_commands(small, tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--device", "cuda", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    write_tum = pytest.importorskip("recordings", reason="it needs rosbags").write_tum
    folder, out = write_tum(tmp_path / "frames", small), tmp_path / "out"
    brief = "--steps-per-frame", 2, "--holdout", 4
    report = run("map", folder, "--out", out, *brief)
    assert (report["device"], report["holdout"]["psnr"] > 18) == ("cuda", True)
    assert (
        len(run("select", folder, "--out", tmp_path / "few", "--views", 3, *brief)["chosen"]) == 3
    )
    run("render", out, "--poses", folder / "groundtruth.txt", "--out", tmp_path / "views")
    assert np.load(tmp_path / "views/000001.npz")["coverage"].mean() > 0.8
    assert not run("next-view", out, "--proposals", 4)["done"]


def test_a_real_sequence_maps_as_on_the_cpu(data):
    with gsplat_on_host.no_numba():
        psnr = held_out_psnr(data, "cuda")
    assert psnr == pytest.approx(held_out_psnr(data, "cpu"), abs=TOLERANCE)
