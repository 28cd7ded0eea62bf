"""Reconstruction and its uses, through Python and through `magic-moments ct`."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from magic_moments_ros import ct
from magic_moments_ros.cli.main import main
from magic_moments_ros.ct import field as fields
from magic_moments_ros.ct import portable, training
from magic_moments_ros.ct.phantoms import phantom
from magic_moments_ros.ct.selection import gaps
from magic_moments_ros.ct.triage import FEW_VIEWS, HIGH_SIGMA, triage
from magic_moments_ros.errors import DeviceError, InputError
from magic_moments_ros.evaluation.metrics import psnr
from magic_moments_ros.settings.ct import NOTICE, ReconstructionSettings, SimulationSettings


def scanned(name="head", **options):
    settings = SimulationSettings(**{"size": 24, "views": 12, **options})
    return ct.simulate(ct.phantom_volume(name, settings), settings, (0, 1))


def mean_of(scan, **options):
    return ct.reconstruct(scan, ReconstructionSettings(**options)).field.volume().mean.cpu().numpy()


@pytest.fixture(scope="module")
def head():
    scan, truth = scanned()
    return scan, truth, ct.reconstruct(scan)


@pytest.fixture
def run(capsys):
    def command(*words, status=0):
        code = main(["ct", *map(str, words), "--json"])
        output = capsys.readouterr()
        assert code == status, output.err
        return output.err if status else json.loads(output.out)

    return command


@pytest.mark.parametrize(("beam", "size"), [("cone", 32), ("parallel", 32), ("fan", 96)])
def test_gaussians_beat_the_best_sweep_of_sart(beam, size):
    scan, truth = scanned(beam=beam, size=size, views=25)
    sweeps = itertools.islice(ct.sart(scan.scanner, scan.angles, scan.projections), 20)
    assert psnr(mean_of(scan) - truth) > max(psnr(volume - truth) for volume in sweeps) + 1.5


def test_the_unit_of_length_and_of_density_changes_nothing(head):
    scan, truth, fit = head
    other = ct.Scan(scan.scanner.scaled(1024), scan.angles, scan.projections / 8)
    mean, variance = (part.numpy() for part in ct.reconstruct(other).field.volume())
    wanted = fit.field.volume()
    assert psnr(8192 * mean - truth) == pytest.approx(psnr(wanted.mean.numpy() - truth), abs=0.2)
    assert variance.mean() * 8192**2 == pytest.approx(float(wanted.variance.mean()), rel=0.1)


def test_a_seed_repeats_and_another_differs(head):
    scan, _, fit = head
    assert np.array_equal(mean_of(scan), fit.field.volume().mean)
    assert not np.array_equal(mean_of(scan, seed=1), fit.field.volume().mean)


def test_a_fine_detector_is_binned_without_moving_the_axis(head):
    scan, truth, fit = head
    scanner = replace(scan.scanner, detector=(150, 160), pitch=(0.025, 0.025), axis_shift=5.0)
    projections = ct.simulation.project_volume(phantom("head", (48,) * 3), scanner, scan.angles)
    found = mean_of(ct.Scan(scanner, scan.angles, projections))
    assert psnr(found - truth) > psnr(fit.field.volume().mean.numpy() - truth) - 1


def test_the_torch_back_end_trains_as_the_kernels_do(device, monkeypatch):
    scan, truth = scanned(size=10, views=6)
    options = {"gaussians": 150, "steps": 18}
    wanted = mean_of(scan, **options)
    for module in (fields, training):
        monkeypatch.setattr(module, "backend_for", lambda _: portable)
    found = mean_of(scan, **options, device=device)
    assert psnr(found - wanted) > psnr(wanted - truth) + 10


def test_scans_that_no_volume_explains_are_refused(head):
    scan = head[0]
    with pytest.raises(InputError, match="show no object"):
        ct.reconstruct(replace(scan, projections=0 * scan.projections))
    with pytest.raises(InputError, match="wrong geometry: no volume explains"):
        ct.reconstruct(replace(scan, projections=1000 * np.exp(-scan.projections)))
    with pytest.raises(InputError, match="past the limit"):
        ct.reconstruct(
            replace(scan, scanner=replace(scan.scanner, grid=ct.Grid((999,) * 3, (0.002,) * 3)))
        )
    with pytest.raises(InputError, match="would go unused"):
        mean_of(scan, steps=5)
    if not torch.cuda.is_available():
        with pytest.raises(DeviceError, match="no CUDA"):
            mean_of(scan, device="cuda")


@pytest.mark.parametrize("options", [{"size": 2}, {"size": 5, "views": 1}, {"photons": 30}])
def test_meagre_scans_give_finite_results(options):
    estimate = ct.reconstruct(scanned(**options)[0]).field.volume()
    assert all(part.isfinite().all() and part.max() > 0 for part in estimate)


def test_triage_flags_high_sigma_and_what_few_views_see(head):
    scan, truth, _ = head
    narrow = replace(scan.scanner, detector=(48, 16))
    scan = ct.Scan(narrow, scan.angles, scan.projections[..., 16:32])
    sigma = np.random.default_rng(0).random(truth.shape)
    mask, tolerance, summary = triage(scan, truth, sigma)
    assert np.mean(mask[truth > 0.05] & HIGH_SIGMA > 0) == pytest.approx(0.05, abs=0.003)
    assert np.array_equal(mask & HIGH_SIGMA > 0, sigma > tolerance)
    assert (mask[0, 0] & FEW_VIEWS).all()
    assert not (mask[12, 12] & FEW_VIEWS).any()
    assert summary["object_excluded_share"] == pytest.approx(np.mean(mask[truth > 0.05] > 0), 0.05)
    assert triage(scan, truth, sigma, 2.0).summary["high_sigma_share"] == 0


def test_coverage_gates_the_choice_of_views(head):
    field, candidates = head[2].field, np.radians(np.arange(0, 360, 5))
    huddled = ct.choose_views(field, np.radians([0, 10, 20, 190]), candidates, count=3)
    assert np.degrees(candidates[huddled.best[0]]) % 180 == pytest.approx(100)
    assert huddled.gated[0]
    assert gaps(candidates[huddled.best[1:]], candidates[huddled.best[:1]]).min() > 0.6

    even = np.radians(np.arange(0, 180, 40))
    choice, gap = ct.choose_views(field, even, candidates), gaps(candidates, even)
    assert choice.gated == [False]
    assert choice.scores[choice.best[0]] == choice.scores[gap > gap.max() / 2 - 1e-9].max()
    assert choice.scores[3] == pytest.approx(float(field.projection(candidates[3]).variance.sum()))
    for strategy in ("random", "farthest", "perturbation"):
        chosen = ct.choose_views(field, even, candidates[:9], 3, strategy).best
        assert len(set(chosen) - {0, 8}) == 3


def test_the_commands_keep_the_inputs_place_and_units(run, tmp_path):
    import SimpleITK as sitk  # here, since `make gpu-check` reads this file without it

    image = sitk.GetImageFromArray((phantom("head", (48, 48, 24)).T * 2000 - 1000).astype("i2"))
    image.SetSpacing((2, 2, 3))
    image.SetOrigin((5, -7, 11))
    image.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
    volume, scan, out = tmp_path / "head.nrrd", tmp_path / "scan", tmp_path / "<b>out"
    sitk.WriteImage(image, volume)
    assert run("simulate", volume, "--out", scan, "--size", 24)["voxels"] == [24, 24, 18]
    (scan / "vol_gt.npy").unlink()
    assert run("reconstruct", scan, "--out", out, "--tolerance", 40)["triage"]["tolerance"] == 40

    mean, sigma, flags = (sitk.ReadImage(out / f"{n}.nii.gz") for n in ("mean", "sigma", "triage"))
    wanted = sitk.GetArrayFromImage(sitk.Resample(sitk.Cast(image, sitk.sitkFloat32), mean))
    assert np.abs(sitk.GetArrayFromImage(mean) - wanted).mean() < 40
    assert mean.GetSpacing() == sigma.GetSpacing() == pytest.approx((4, 4, 4))
    assert np.array_equal(sitk.GetArrayFromImage(flags) & 1, sitk.GetArrayFromImage(sigma) > 40)
    assert "guarantees nothing" in sigma.GetMetaData("descrip")

    assert "holds no true volume" in run("evaluate", out, status=1)
    (scores,) = run("evaluate", out, "--reference", volume)["results"]
    assert scores["full"]["psnr"] > 28
    assert scores["full"]["spearman"] > max(0.6, scores["foreground"]["spearman"])
    page = (out / "evaluation.html").read_text(encoding="utf-8")
    assert (page.count("<img"), NOTICE in page, "<b>" in page) == (12 + 6, True, False)
    np.save(tmp_path / "other.npy", np.arange(60).reshape(3, 4, 5))
    assert "does not match" in run("evaluate", out, "--reference", tmp_path / "other.npy", status=1)

    choice = run("next-view", out, "--candidates", 0, 3.6, 14.4)
    assert (choice["best"], choice["degrees"], len(choice["scores"])) == ([1], [3.6], 3)
    assert "cannot choose 4 of 1" in run(
        "next-view", out, "--candidates", 0, "--count", 4, status=1
    )
    assert "no reconstruction.json" in run("next-view", scan, status=1)


def test_several_results_give_the_studies(run, tmp_path):
    runs = [
        ("head", 1e4, 0),
        ("head", 1e4, 1),
        ("head", 1e4, 2),
        ("head", 1e5, 0),
        ("rods", 1e4, 0),
    ]
    for index, (name, photons, seed) in enumerate(runs):
        scan = tmp_path / f"{name}{photons}"
        run("simulate", "--phantom", name, "--size", 20, "--photons", photons, "--out", scan)
        run("reconstruct", scan, "--seed", seed, "--out", tmp_path / str(index))
    found = run("evaluate", *(tmp_path / str(index) for index in range(5)))["studies"]
    bias, dose, transfer = found
    assert [len(study["results"]) for study in found] == [3, 4, 2]
    assert 0.5 < bias["foreground"] < 1
    assert -0.6 < dose["foreground"] < -0.3
    assert 1 <= transfer["foreground"]["spread"] < 3


def test_estimators_and_anchors(run, tmp_path):
    scan, out = tmp_path / "scan", tmp_path / "out"
    run("simulate", "--size", 20, "--out", scan)

    def sigma(*options):
        notes = run("reconstruct", scan, "--out", out, *options)
        return ct.read_result(out).volume("sigma").values.ravel() / notes["temperature"], notes

    def ece():
        return run("evaluate", out)["results"][0]["foreground"]["ece_as_given"]

    exact, unanchored = sigma()[0], ece()
    for options, least in [
        (["--estimator", "monte-carlo", "--samples", 64], 0.95),
        (["--posterior", "rectified", "--likelihood", "gaussian"], 0.8),
        (["--estimator", "ensemble", "--members", 3], 0.3),
        (["--estimator", "perturbation"], -1),
    ]:
        assert least < np.corrcoef(sigma(*options)[0], exact)[0, 1] < 1

    found, notes = sigma("--anchor", scan, "--anchor-slices", 5, 10, 14)
    assert np.allclose(found, exact)
    assert ece() < min(0.1, unanchored)
    assert 0.5 < sigma("--anchor", "phantom")[1]["temperature"] / notes["temperature"] < 2
    wrong = "--anchor", scan, "--anchor-slices", 20
    assert "from 0 to 19" in run("reconstruct", scan, "--out", out, *wrong, status=1)

    (out / "reconstruction.json").unlink()
    assert "left alone" in run("reconstruct", scan, "--out", out, status=1)
