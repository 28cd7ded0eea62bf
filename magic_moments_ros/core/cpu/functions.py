"""The exponential and the logarithm, in lanes."""

import math
from typing import Any, cast

import numpy as np

from magic_moments_ros.core.cpu.compiler import leaf
from magic_moments_ros.core.cpu.simd import Vector, exponent_and_mantissa
from magic_moments_ros.core.specification import MIN_ALPHA

MAX_EXPONENT = -math.log(MIN_ALPHA)
_EIGHTH_ROOT = tuple(
    np.polynomial.Chebyshev.interpolate(lambda x: cast(Any, np.exp(-x / 8)), 5, (0, MAX_EXPONENT))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


@leaf
def exp_of_minus(x: Vector) -> Vector:
    """exp(-x) to about 1e-6 on [0, MAX_EXPONENT], as the eighth power of a polynomial."""
    c, square = _EIGHTH_ROOT, x * x
    root = (c[0] + c[1] * x) + square * ((c[2] + c[3] * x) + square * (c[4] + c[5] * x))
    root *= root
    root *= root
    return root * root


@leaf
def log(x: Vector) -> Vector:
    """The natural logarithm to about 1e-7, from the series of artanh about sqrt(2)."""
    exponent, mantissa = exponent_and_mantissa(x)
    t = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    t2 = t * t
    return (exponent + 0.5) * math.log(2) + t * (2 + t2 * (2 / 3 + t2 * (2 / 5 + t2 * (2 / 7))))
