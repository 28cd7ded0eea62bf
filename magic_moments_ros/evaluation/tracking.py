"""How well a variance tracks the error over a run of images, in bounded time and memory.

A pixel's sigma is the root of its channels' mean variance, and its error their mean absolute one.
Interval coverage counts each channel by itself.
"""

from statistics import NormalDist

import numpy as np

from magic_moments_ros.evaluation.calibration import ause, kendall, spearman
from magic_moments_ros.evaluation.metrics import Figures, channel_mean, means

MEASURES = ("pearson", "spearman", "kendall", "ause", "coverage_90")
# The measures that sort use a uniform sample of this many pixels; the others use every pixel.
IMAGE_SAMPLE = 20_000
POOLED_SAMPLE = 400_000

_HALF_WIDTH = NormalDist().inv_cdf(0.95)  # 1.645


class Tracking:
    """The measures on all pixels and on covered ones, each per image and pooled."""

    def __init__(self) -> None:
        self._pools = {"all": _Pool(), "covered": _Pool()}

    def add(self, variance: np.ndarray, error: np.ndarray, covered: np.ndarray) -> Figures:
        """Take [H, W, channels or 1], [H, W, channels] with NaN for no error, and bool [H, W].

        Returns this image's measures on all pixels.
        """
        inside = np.square(error) <= _HALF_WIDTH**2 * variance
        planes = (
            np.sqrt(channel_mean(variance)),
            channel_mean(np.abs(error)),
            channel_mean(inside.astype(np.float32)),
        )
        known = np.isfinite(planes[1])
        self._pools["covered"].add(*(plane[known & covered] for plane in planes))
        return self._pools["all"].add(*(plane[known] for plane in planes))

    def figures(self) -> dict[str, dict[str, Figures]]:
        return {name: pool.figures() for name, pool in self._pools.items()}


class _Pool:
    def __init__(self) -> None:
        self._images: list[Figures] = []
        self._sums: list[np.ndarray] = []
        self._random = np.random.default_rng(0)
        # Each pixel draws a key, and those with the lowest keys are a uniform sample of all.
        self._sample: list[np.ndarray] = [np.empty((3, 0), np.float32)]  # key, sigma, error
        self._highest_key = 1.0

    def add(self, sigma: np.ndarray, error: np.ndarray, inside: np.ndarray) -> Figures:
        if not len(sigma):
            return dict.fromkeys(MEASURES)
        keys = self._random.random(len(sigma), np.float32)
        pixels = np.stack([keys, sigma, error], dtype=np.float32)
        self._sums.append(_sums(pixels[1:], inside))
        self._images.append(_measures(self._sums[-1:], _lowest(pixels, IMAGE_SAMPLE)))
        self._sample.append(pixels.compress(keys <= self._highest_key, axis=1))
        if sum(part.shape[1] for part in self._sample) > 2 * POOLED_SAMPLE:
            self._sample = [_lowest(np.hstack(self._sample), POOLED_SAMPLE)]
            self._highest_key = self._sample[0][0].max()
        return self._images[-1]

    def figures(self) -> dict[str, Figures]:
        per_image = means(self._images, MEASURES)
        if len(self._images) < 2:
            return {"per_image": per_image, "pooled": dict(per_image)}
        sample = _lowest(np.hstack(self._sample), POOLED_SAMPLE)
        return {"per_image": per_image, "pooled": _measures(self._sums, sample)}


def _lowest(pixels: np.ndarray, count: int) -> np.ndarray:
    if pixels.shape[1] <= count:
        return pixels
    return pixels.take(np.argpartition(pixels[0], count)[:count], axis=1)


def _sums(pairs: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The count, the count inside the interval, two means, and the 2x2 scatter about them."""
    centre = pairs.mean(axis=1, dtype=float)
    offsets = pairs - centre[:, None]
    scatter = np.einsum("ip,jp->ij", offsets, offsets)
    return np.array([len(inside), inside.sum(dtype=float), *centre, *scatter.ravel()])


def _measures(sums: list[np.ndarray], sample: np.ndarray) -> Figures:
    counts, inside, centres, scatters = np.split(np.array(sums), [1, 2, 4], axis=1)
    offsets = centres - (counts * centres).sum(axis=0) / counts.sum()
    scatter = scatters.sum(axis=0).reshape(2, 2) + offsets.T @ (counts * offsets)
    scale = np.sqrt(scatter[0, 0] * scatter[1, 1])
    _, sigma, error = sample
    return {
        "pearson": float(scatter[0, 1] / scale) if scale else None,
        "spearman": spearman(sigma, error),
        "kendall": kendall(sigma, error),
        "ause": ause(sigma, error),
        "coverage_90": float(inside.sum() / counts.sum()),
    }
