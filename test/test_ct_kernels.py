"""The CT back ends against known values, quadrature and each other. `gpu` cases need CUDA."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from magic_moments_ros.core.cpu.threads import map_on_cores
from magic_moments_ros.core.gaussians import MEAN, ROW_WIDTH, SCALE, WXYZ, rotate
from magic_moments_ros.ct import Grid, Scanner, cpu, fdk, portable, sart
from magic_moments_ros.ct.simulation import project_volume
from magic_moments_ros.ct.specification import DENSITY, VARIANCE, Variation, View

GRID = Grid((20, 17, 12), (0.1, 0.11, 0.13), (0.05, -0.1, 0.08))
FLAT = Grid((20, 17, 1), (0.1, 0.11, 0.1))
SCANNERS = {
    "cone": Scanner(GRID, (30, 41), (0.11, 0.1), (3.0, 4.5), axis_shift=1.3),
    "parallel": Scanner(GRID, (22, 37), (0.09, 0.08), axis_shift=-2.0),
    "fan": Scanner(FLAT, (1, 50), (0.1, 0.09), (3.0, 4.5)),
}
beams = pytest.mark.parametrize("scanner", SCANNERS.values(), ids=list(SCANNERS))


def random_rows(grid, count=70, seed=0, size=0.12):
    """Some of them cross the box's faces, edges and corners."""
    rng, rows = np.random.default_rng(seed), np.zeros((count, ROW_WIDTH), np.float32)
    rows[:, MEAN] = grid.corner + grid.size * rng.uniform(-0.05, 1.05, (count, 3))
    rows[:, SCALE] = size * np.exp(rng.normal(0, 0.4, (count, 3)))
    rows[:, WXYZ] = rng.normal(size=(count, 4))
    rows[:, [DENSITY, VARIANCE]] = rng.uniform(0.1, 1, (count, 2))
    return torch.from_numpy(rows)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(1))


def assert_near(found, wanted, share=3e-3):
    """In the mean square: a cell on the edge of a support may fall to either side."""
    found, wanted = torch.as_tensor(found).cpu(), torch.as_tensor(wanted).cpu()
    assert (found - wanted).norm() <= share * wanted.norm()


@pytest.mark.parametrize("backend", [cpu, portable])
def test_a_line_integral_and_its_square_have_their_known_values(backend):
    rows = torch.zeros(1, ROW_WIDTH)
    rows[0, :12] = torch.tensor([0.1, 0.2, 0.05, 0.1, 0.2, 0.05, 1, 0, 0, 0, 1, 1])
    # Pixel [0, 2] sees from (5, 0, 0) along (-5, 0.3, 0.1).
    scanner = Scanner(Grid((2, 2, 2), (2, 2, 2)), (3, 3), (0.1, 0.3), (5, 5))
    weight, square = backend.project(rows, View(scanner, 0), 2)[:, 0, 2].tolist()
    assert weight == pytest.approx(0.1418799075, rel=2e-5)
    assert square == pytest.approx(0.0201299082, rel=2e-5)  # the halved kernel gives 0.0567


@beams
def test_projections_equal_quadrature_inside_the_box(scanner):
    rows, angle = random_rows(scanner.grid, 12), 0.7
    image = cpu.project(rows, View(scanner, angle), 1)[0]
    (level, upright), (sides, lids) = scanner.rays(angle), scanner.spans(angle)
    inverse = rows[:, WXYZ] * torch.tensor([1, -1, -1, -1])
    for pixel in image.flatten().argsort(descending=True)[:24:3].tolist():
        row, column = divmod(pixel, scanner.detector[1])
        origin, step = np.hstack([level[:, column], upright[:, row, None]])
        enter, leave = max(sides[0, column], lids[0, row]), min(sides[1, column], lids[1, row])
        points = origin + np.linspace(enter, leave, 801)[1::2, None] * step
        total = 0
        for one, turn in zip(rows, inverse, strict=True):
            local = rotate(turn.expand(400, 4), torch.tensor(points).float() - one[MEAN])
            total += one[DENSITY] * torch.exp(-(local / one[SCALE]).square().sum(dim=1) / 2).mean()
        length = (leave - enter) * np.linalg.norm(step)
        assert image[row, column] == pytest.approx(float(total * length), rel=0.01, abs=0.004)


@beams
def test_the_back_ends_agree_on_projections_and_their_gradients(scanner, device):
    rows, slope = random_rows(scanner.grid), noise(*scanner.detector)
    for view in (View(scanner, angle) for angle in (0, 0.9, math.pi / 2, 4)):
        wanted = portable.project(rows.to(device), view, 2)
        for found, plane in zip(cpu.project(rows, view, 2), wanted, strict=True):
            assert_near(found, plane)
        inputs = rows, view, slope, slope.square()
        found = cpu.project_backward(*inputs)
        moved = (part if part is view else part.to(device) for part in inputs)
        wanted = portable.project_backward(*moved)
        for columns in (MEAN, SCALE, WXYZ, DENSITY, VARIANCE):
            assert_near(found[:, columns], wanted[:, columns])


@pytest.mark.parametrize("grid", [GRID, FLAT], ids=["deep", "flat"])
def test_the_back_ends_agree_on_voxels_and_their_gradients(grid, device):
    rows, slope = random_rows(grid), noise(*grid.shape)
    wanted = portable.voxelize(rows.to(device), grid, 2)
    for found, plane in zip(cpu.voxelize(rows, grid, 2), wanted, strict=True):
        assert_near(found, plane)
    found, wanted = torch.ones_like(rows), torch.ones_like(rows).to(device)
    cpu.voxelize_backward(rows, grid, slope, found)
    portable.voxelize_backward(rows.to(device), grid, slope.to(device), wanted)
    assert_near(found, wanted)
    variation = Variation((1.0, 0.8, 1.3), 0.05, 0.7, 2.0)
    wanted = portable.variation_slope(slope.to(device), variation)
    assert_near(cpu.variation_slope(slope, variation), wanted, 1e-5)


@given(seed=st.integers(0, 10**6), angle=st.floats(-7, 7))
def test_the_variance_is_the_sum_of_squared_weights(seed, angle):
    rows, view = random_rows(GRID, 4, seed), View(SCANNERS["cone"], angle)
    for render in (lambda r: cpu.project(r, view, 2), lambda r: cpu.voxelize(r, GRID, 2)):
        parts = [render(one[None])[0] / one[DENSITY] for one in rows]
        wanted = sum(part**2 * one[VARIANCE] for part, one in zip(parts, rows, strict=True))
        assert_near(render(rows)[1], wanted, 1e-4)


def test_results_do_not_depend_on_the_number_of_threads():
    rows, view = random_rows(GRID, 9000, size=0.04), View(SCANNERS["cone"], 1)

    def work(_):
        image = cpu.project(rows, view, 2)
        return image, cpu.voxelize(rows, GRID, 2), cpu.project_backward(rows, view, *image)

    alone = map_on_cores(work, [0, 1])[0]
    assert all(map(torch.equal, work(None), alone))


def test_wild_rows_stay_inside_the_buffers():
    rows = random_rows(GRID, 8)
    rows[0, MEAN], rows[1, SCALE], rows[2, SCALE], rows[3, MEAN] = math.nan, 1e6, 0, 1e30
    rows[4, MEAN] = torch.tensor([3.0, 0, 0])  # at the source
    view = View(SCANNERS["cone"], 0)
    found = cpu.project_backward(rows, view, *torch.ones(2, 30, 41))
    assert torch.equal(found[5:], cpu.project_backward(rows[5:], view, *torch.ones(2, 30, 41)))
    assert cpu.project(rows, view, 2).shape == (2, 30, 41)
    assert cpu.voxelize(rows, GRID, 2).shape == (2, *GRID.shape)


@beams
def test_voxels_and_gaussians_cast_the_same_shadow_and_classical_methods_undo_it(scanner):
    grid = scanner.grid
    rows = random_rows(grid, 6, size=0.2)
    rows[:, MEAN] *= 0.4
    fine = grid.resampled(tuple(3 * side for side in grid.shape))
    angles = np.arange(60) * 2 * np.pi / 60
    images = np.array([cpu.project(rows, View(scanner, angle), 1)[0] for angle in angles])
    assert_near(
        project_volume(cpu.voxelize(rows, fine, 1)[0].numpy(), scanner, angles), images, 0.02
    )

    truth = cpu.voxelize(rows, grid, 1)[0]
    assert_near(fdk(scanner, angles, images), truth, 0.15)
    sweeps = sart(scanner, angles, images, 0.5, variation=0.001)
    assert_near([next(sweeps) for _ in range(4)][-1], truth, 0.1)
