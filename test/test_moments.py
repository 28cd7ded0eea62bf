"""Moments of any order, on each back end, against sums over the dense reference's weights."""

import numpy as np
import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from magic_moments_ros.core import (
    Camera,
    Gaussians,
    Moments,
    fit_distribution,
    gaussian_weights,
    render,
    render_color_moments,
    render_depth_moments,
    render_features,
    variance_of_sum,
)
from magic_moments_ros.errors import InputError


class Scene:
    """The same Gaussians as leaves in float32, on a device, and in float64, with their weights."""

    def __init__(self, seed, device="cpu"):
        gaussians, self.camera = reference.random_scene(seed, count=60, size=(24, 16))
        self.exact_rows = gaussians.rows.double().requires_grad_()
        self.gaussians = Gaussians(gaussians.rows.to(device).requires_grad_())
        self.weights, self.depths = reference.weights_of(self.exact_rows, self.camera)
        self.clear = reference.clear_of_thresholds(self.exact_rows.detach(), self.camera)

    def central(self, values, order):
        chances = (self.weights / self.weights.sum(0).clamp_min(1e-30))[:, None]
        values = values[:, :, None, None]
        return (chances * (values - (chances * values).sum(0)) ** order).sum(0)

    def assert_same_row_gradients(self):
        assert_near(self.gaussians.rows.grad[:, :11], self.exact_rows.grad[:, :11], 3e-3, axis=0)


def assert_near(actual, expected, tolerance, axis=None):
    error = (actual.cpu() - expected).abs().amax(axis) / expected.abs().amax(axis)
    assert error.max() < tolerance


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize(("channels", "order", "centres"), [(13, 2, None), (5, 3, 0), (1, 6, 2)])
def test_features_and_their_gradients_match_the_reference(device, channels, order, centres):
    scene = Scene(order, device)
    exact = (2 * noise(60, channels) - 0.5).requires_grad_()
    features = exact.detach().float().requires_grad_()
    moments = render_features(scene.gaussians, scene.camera, features, order, centres)
    orders = range(1, order + 1)
    actual = torch.stack([*map(moments.raw, orders), moments.central(order)]).cpu() * scene.clear
    raw = [torch.einsum("nhw,nc->chw", scene.weights, exact**j) for j in orders]
    expected = torch.stack([*raw, scene.central(exact, order)]) * scene.clear
    assert_near(actual, expected, 3e-4, axis=(1, 2, 3))

    for images in (actual, expected):
        (images * noise(*images.shape)).sum().backward()
    assert_near(features.grad, exact.grad, 1e-3)
    scene.assert_same_row_gradients()


def test_colour_and_depth_agree_with_render(device):
    scene = Scene(1, device)
    gaussians = Gaussians(scene.gaussians.rows, harmonics=noise(60, 8, 3).float().to(device) - 0.5)
    view = render(gaussians, scene.camera, "rendering")
    color = render_color_moments(gaussians, scene.camera, order=2)
    depth = render_depth_moments(gaussians, scene.camera, order=2)
    for actual, expected in [
        (color.first.permute(1, 2, 0), view.color),
        (color.variance().permute(1, 2, 0), view.color_variance),
        (depth.weight[0], view.coverage),
        (depth.mean()[0], view.depth.nan_to_num()),
        (depth.variance()[0], view.depth_variance),
        (depth.over(0).central(2)[0], view.depth_variance),
    ]:
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_gradients_of_the_shape_of_depth_match_the_reference(device):
    scene = Scene(3, device)
    moments = render_depth_moments(scene.gaussians, scene.camera)
    second, third, fourth = (scene.central(scene.depths[:, None], j) for j in (2, 3, 4))
    wide = (second > 0.01) & scene.clear
    assert wide.sum() > 200
    actual = (moments.skewness() + moments.kurtosis()).cpu()[wide]
    expected = third[wide] / second[wide] ** 1.5 + fourth[wide] / second[wide] ** 2
    assert_near(actual, expected, 1e-3)
    (actual.sum() + expected.sum()).backward()
    scene.assert_same_row_gradients()


def test_a_narrow_spread_far_from_zero_keeps_its_shape_in_float32():
    scene = Scene(3)
    features = (30 + 0.01 * noise(60, 1)).float()
    second, fourth = (scene.central(features.double(), j) for j in (2, 4))
    mixed = (second > 1e-7) & scene.clear
    kurtosis = render_features(scene.gaussians, scene.camera, features, 4).kurtosis()
    assert mixed.sum() > 300
    assert (kurtosis / (fourth / second**2) - 1)[mixed].abs().max() < 0.01
    assert render_features(scene.gaussians, scene.camera, features, 4, 0).kurtosis().isnan().all()


@given(st.integers(0, 10_000), st.integers(3, 6), st.integers(0, 2))
def test_a_standardised_moment_is_right_or_is_nan(seed, order, centres):
    scene = Scene(seed)
    features = (
        noise(60, 1, seed=seed) * 10 ** -(seed % 30 / 10) + (scene.depths > 2)[:, None]
    ).float()
    moments = render_features(scene.gaussians, scene.camera, features.detach(), order, centres)
    actual = moments.standardized(order)
    second, moment = (scene.central(features.double(), j) for j in (2, order))
    expected = moment / second ** (order / 2)
    error = ((actual - expected) / expected.abs().clamp_min(1))[actual.isfinite() & scene.clear]
    assert (error.abs() < 0.1).all()


@pytest.mark.parametrize("count", [0, 1])
def test_misses_and_lone_gaussians_have_no_shape_and_poison_no_gradient(device, count):
    rows = torch.tensor([[0, 0, 2, 0.1, 0.1, 0.1, 1, 0, 0, 0, 0.8, 1, 1, 1, 0, 0]], device=device)
    rows = rows[:count].requires_grad_()
    moments = render_depth_moments(Gaussians(rows), Camera(10, 10, 4, 4, 9, 9))
    assert moments.skewness().isnan().all()
    low, high = fit_distribution(moments).interval()
    hit = moments.weight > 0
    assert hit.any() == bool(count)
    assert torch.equal(low.isnan(), ~hit)
    assert ((low[hit] - 2).abs() + (high[hit] - 2).abs() < 1e-5).all()
    (moments.kurtosis().nansum() + high.nansum()).backward()
    assert rows.grad.isfinite().all()


@given(st.integers(0, 10_000), st.floats(-3, 3))
def test_the_algebra_matches_scipy_about_any_centre(seed, centre):
    values, weights = noise(2, 7, seed=seed)
    weights = weights / 8
    sums = ((weights * (values - centre) ** j).sum() for j in range(1, 6))
    moments = Moments(weights.sum(), *sums, centre=torch.tensor(centre, dtype=torch.float64))
    with_miss = np.append(values, 2.0), np.append(weights, 1 - weights.sum())
    for ours, outcomes in [
        (moments, (values.numpy(), weights.numpy() / weights.numpy().sum())),
        (moments.over(2.0), with_miss),
    ]:
        mean, variance, skewness, excess = stats.rv_discrete(values=outcomes).stats(moments="mvsk")
        actual = [ours.mean(), ours.central(2), ours.skewness(), ours.kurtosis()]
        assert actual == pytest.approx([mean, variance, skewness, excess + 3], abs=1e-6)
    assert moments.raw(5) == pytest.approx(float(weights @ values**5))


def test_the_variance_of_a_sum_matches_monte_carlo(device):
    scene = Scene(4, device)
    variances, mask = 0.01 * noise(60), torch.zeros(16, 24, dtype=torch.bool)
    mask[3:11, 5:20] = True
    regions = torch.stack([torch.ones(16, 24), mask, noise(16, 24) - 0.5])
    draws = torch.randn(60, 1500, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        values = draws * variances.sqrt()[:, None]
        images = render_features(scene.gaussians, scene.camera, values[:, :5], 1).first
        sampled = torch.einsum("nhw,nd->dhw", scene.weights, values)
        assert_near(images * scene.clear.to(device), sampled[:5] * scene.clear, 1e-3)
        actual = variance_of_sum(scene.gaussians, scene.camera, regions, variances=variances).cpu()
    expected = torch.einsum("dhw,rhw->dr", sampled, regions).var(0)
    assert actual.tolist() == pytest.approx(expected.tolist(), rel=0.12)  # 3.3 standard errors
    assert actual[0] > 10 * sampled.var(0).sum()  # as if the pixels were independent
    for index, region in enumerate([None, mask]):
        alone = variance_of_sum(scene.gaussians, scene.camera, region, variances=variances)
        assert alone.item() == pytest.approx(actual[index].item())


def test_gradients_of_the_variance_of_sums_match_the_reference(device):
    scene = Scene(5, device)
    exact = [part.requires_grad_() for part in (noise(2, 4, 16, 24) - 0.3, noise(60, 3))]
    regions, variances = (part.detach().float().requires_grad_() for part in exact)
    actual = variance_of_sum(
        scene.gaussians, scene.camera, regions * scene.clear, variances=variances
    ).cpu()
    expected = torch.einsum("nhw,abhw->abn", scene.weights * scene.clear, exact[0]) ** 2 @ exact[1]
    assert_near(actual, expected, 1e-4)
    ((actual + expected) * noise(2, 4, 3)).sum().backward()
    assert_near(regions.grad, exact[0].grad, 1e-3)
    assert_near(variances.grad, exact[1].grad, 1e-3)
    scene.assert_same_row_gradients()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda *view: render_features(*view, torch.ones(3, 60)), r"\[60, C\]"),
        (lambda *view: render_features(*view, torch.ones(60, 1), order=0), "order"),
        (lambda *view: render_features(*view, torch.ones(60, 1), centres=-1), "centres"),
        (lambda *view: render_features(*view, torch.ones(60, 1)).skewness(), "order=3"),
        (lambda *view: render_features(*view, torch.full((60, 1), torch.nan)), "NaN"),
        (lambda *view: render_features(*view, 1e12 * noise(60, 1), 4), "overflows"),
        (lambda *view: gaussian_weights(*view, torch.ones(24, 16)), r"\[\.\.\., 16, 24\]"),
        (lambda *view: gaussian_weights(*view, torch.full((16, 24), torch.nan)), "NaN"),
        (lambda *view: variance_of_sum(*view, variances=torch.ones(59)), "60 Gaussians"),
        (lambda *view: variance_of_sum(*view, variances=-torch.ones(60)), "negative"),
    ],
)
def test_bad_arguments_name_the_cause(call, cause):
    scene = Scene(0)
    with pytest.raises(InputError, match=cause):
        call(scene.gaussians, scene.camera)
