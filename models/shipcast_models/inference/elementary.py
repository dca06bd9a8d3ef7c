"""Elementary functions as float32 polynomials. Unlike calls to the C library, loops over them are vectorized."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.distance import EARTH_RADIUS_KM

HALF = np.float32(0.5)
ONE = np.float32(1)
LOG_2 = np.float32(np.log(2))
SQRT_HALF_BITS = np.float32(np.sqrt(0.5)).view(np.int32)
FLOAT_MANTISSA_BITS = 23
DOUBLE_MANTISSA_BITS = 52
DOUBLE_EXPONENT_BIAS = 1023


def _fit_polynomial(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> tuple[np.float32, ...]:
    """Return the six coefficients, highest power first, that interpolate `function` at Chebyshev nodes."""
    series = np.polynomial.Chebyshev.interpolate(function, 5, (low, high))
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


# arcsin(x) / x and artanh(x) / x as functions of x^2, and 2^x.
ARCSINE = _fit_polynomial(lambda square: np.arcsin(np.sqrt(square)) / np.sqrt(square), 0, 0.25)
AREA_TANGENT = _fit_polynomial(lambda square: np.arctanh(np.sqrt(square)) / np.sqrt(square), 0, 0.03)
POWER_OF_TWO = _fit_polynomial(np.exp2, -0.5, 0.5)


@intrinsic
def _reinterpret(_: Any, value: Any, scalar_type: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return scalar_type.instance_type(value, scalar_type), generate


@compile_function(inline="always")
def _evaluate(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    a, b, c, d, e, f = coefficients
    return ((((a * x + b) * x + c) * x + d) * x + e) * x + f


@compile_function(inline="always")
def convert_chord_to_km(squared_chord: np.float32) -> np.float32:
    sine = min(HALF * np.sqrt(squared_chord), ONE)
    is_far = sine > HALF
    # arcsin(x) = pi / 2 - 2 arcsin(sqrt((1 - x) / 2)) brings every argument into the polynomial's range.
    argument = np.sqrt(HALF * (ONE - sine)) if is_far else sine
    arcsine = argument * _evaluate(ARCSINE, argument * argument)
    angle = np.float32(np.pi / 2) - (arcsine + arcsine) if is_far else arcsine
    return np.float32(2 * EARTH_RADIUS_KM) * angle


@compile_function(inline="always")
def compute_log(value: np.float32) -> np.float32:
    """Split a positive value into 2^exponent x mantissa, with log(mantissa) = 2 artanh((m - 1) / (m + 1))."""
    bits = _reinterpret(value, types.int32)
    exponent = np.int32(np.int32(bits - SQRT_HALF_BITS) >> FLOAT_MANTISSA_BITS)
    mantissa = _reinterpret(np.int32(bits - (exponent << FLOAT_MANTISSA_BITS)), types.float32)
    ratio = (mantissa - ONE) / (mantissa + ONE)
    return np.float32(exponent) * LOG_2 + (ratio + ratio) * _evaluate(AREA_TANGENT, ratio * ratio)


@compile_function(inline="always")
def compute_exp(value: np.float32) -> float:
    """Return a float64, whose range allows values down to -700, with the precision of a float32."""
    power = value * (ONE / LOG_2)
    exponent = np.floor(power + HALF)
    scale = _reinterpret((np.int64(np.int32(exponent)) + DOUBLE_EXPONENT_BIAS) << DOUBLE_MANTISSA_BITS, types.float64)
    return scale * _evaluate(POWER_OF_TWO, power - exponent)
