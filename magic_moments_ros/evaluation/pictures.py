"""Views as 8-bit RGB pictures. The scales are fixed, so that a map is seen to converge."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from magic_moments_ros.errors import InputError
from magic_moments_ros.evaluation.metrics import channel_mean

COLOR_SIGMA_RANGE = (0.01, 0.6)
DEPTH_SIGMA_RANGE = (0.005, 1.0)  # m
DEPTH_RANGE = (0.3, 10.0)  # m
GRAY = -1  # a colour map that OpenCV lacks


@cache
def _palette(colormap: int) -> np.ndarray:
    levels = np.arange(256, dtype=np.uint8)[:, None]
    if colormap == GRAY:
        return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(cv2.applyColorMap(levels, colormap), cv2.COLOR_BGR2RGB)


def heat(levels: np.ndarray, colormap: int = cv2.COLORMAP_INFERNO) -> np.ndarray:
    """Colours for an image of levels from 0 to 1."""
    return cv2.applyColorMap(cv2.convertScaleAbs(np.fmax(levels, 0), alpha=255), _palette(colormap))


class Scale(NamedTuple):
    """How values become colours, with what a legend needs to say so."""

    label: str
    low: float
    high: float
    colormap: int = cv2.COLORMAP_INFERNO
    logarithmic: bool = True
    levels: tuple[float, float] = (0, 1)  # of the colour map, at `low` and at `high`

    def picture(self, values: np.ndarray) -> np.ndarray:
        """[H, W, 3] from [H, W]. NaN takes the colour of `low`."""
        along: Any = np.log if self.logarithmic else np.positive
        start, end = float(along(self.low)), float(along(self.high))
        first, last = self.levels
        slope = (last - first) / (end - start)
        values = np.minimum(np.fmax(values, self.low), self.high)
        return heat(along(values) * slope + (first - start * slope), self.colormap)

    def ticks(self, count: int) -> np.ndarray:
        """Values at equal distances along the legend."""
        return (np.geomspace if self.logarithmic else np.linspace)(self.low, self.high, count)


COLOR_SIGMA = Scale("colour sigma", *COLOR_SIGMA_RANGE)
DEPTH_SIGMA = Scale("depth sigma (m)", *DEPTH_SIGMA_RANGE)
DEPTH = Scale("depth (m)", *DEPTH_RANGE, cv2.COLORMAP_TURBO, levels=(1, 0))
COVERAGE = Scale("coverage", 0, 1, GRAY, logarithmic=False)
SEMANTIC_VARIANCE = Scale("semantic variance", 0, 1, logarithmic=False)
SCORE = Scale("utility, as a share of the best", 0, 1, logarithmic=False, levels=(0.2, 1))


def variance_picture(variance: np.ndarray, sigma_range: tuple[float, float]) -> np.ndarray:
    """Dark is certain, bright is not; the scale is logarithmic."""
    return Scale("", sigma_range[0] ** 2, sigma_range[1] ** 2).picture(variance)


def depth_picture(depth: np.ndarray) -> np.ndarray:
    """Holes are black."""
    return np.asarray(DEPTH.picture(depth) * (np.isfinite(depth) & (depth > 0))[..., None])


def label_picture(labels: np.ndarray) -> np.ndarray:
    """Black is no label. Steps of the golden ratio keep any few classes' hues apart."""
    return np.asarray(heat(labels * 0.618034 % 1, cv2.COLORMAP_HSV) * (labels >= 0)[..., None])


def color_picture(color: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(color, alpha=255)


def score_colors(scores: np.ndarray) -> np.ndarray:
    """[N, 3] from [N]."""
    if not len(scores):
        return np.zeros((0, 3), np.uint8)
    return np.asarray(SCORE.picture(scores[None] / max(scores.max(), 1e-12))[0])


_PICTURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "color": color_picture,
    "depth": depth_picture,
    "coverage": COVERAGE.picture,
    "color_variance": lambda image: variance_picture(channel_mean(image), COLOR_SIGMA_RANGE),
    "depth_variance": lambda image: variance_picture(image, DEPTH_SIGMA_RANGE),
    "label": label_picture,
    "semantic_variance": SEMANTIC_VARIANCE.picture,
}


def picture_of(view: dict[str, np.ndarray], name: str) -> np.ndarray:
    return _PICTURES[name](view[name])


def pictures_of(view: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A picture of each of `View.arrays()`."""
    return {name: picture_of(view, name) for name in _PICTURES if name in view}


def titled(picture: np.ndarray, title: str) -> np.ndarray:
    picture = picture.copy()
    picture[:22] //= 4
    cv2.putText(picture, title, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.48, (255,) * 3, 1, cv2.LINE_AA)
    return picture


def encode_picture(picture: np.ndarray, suffix: str) -> bytes:
    encoded, data = cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise InputError(f"cannot encode a picture as {suffix}")
    return bytes(data)


def write_picture(path: Path, picture: np.ndarray) -> None:
    path.write_bytes(encode_picture(picture, path.suffix))
