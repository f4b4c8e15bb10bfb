"""Elementary functions of float64 vectors, accurate to about seven digits or more.

They are polynomial or rational approximations, because the last bits of libm's results differ
between machines.
"""

from math import factorial, log, pi

from .compiler import inline
from .simd_bitwise import (
    add_uint64,
    bitwise_or,
    shift_left,
    shift_right,
    splat_float64,
    subtract_uint64,
)
from .vector import Vector, fma, maximum, minimum

_LN2 = log(2)
# Adding this to a float64 stores its nearest integer in the low bits of the significand.
_ROUNDING_BIAS = 1.5 * 2.0**52

# IEEE 754 bit patterns.
_ROUNDING_BIAS_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_RSQRT_MAGIC_BITS = 0x5FE6EB50C7B537A9  # Subtracting (bits of x) >> 1 gives 1/√x within 3.5%.

# Taylor coefficients, in descending order of degree.
_EXP_COEFFICIENTS = tuple(1 / factorial(n) for n in range(7, -1, -1))
_ATANH_COEFFICIENTS = tuple(2 / n for n in range(11, 0, -2))
_SIN_COEFFICIENTS = tuple((-1) ** (n // 2) / factorial(n) for n in range(13, 0, -2))
_COS_COEFFICIENTS = tuple((-1) ** (n // 2) / factorial(n) for n in range(14, -1, -2))


@inline
def _evaluate_polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Evaluate a polynomial at `x` by Horner's method; `coefficients` descend in degree."""
    result = splat_float64(coefficients[0])
    for index in range(1, len(coefficients)):
        result = fma(result, x, coefficients[index])
    return result


@inline
def exp(x: Vector) -> Vector:
    """Return exp(`x`) for `x` ≤ 0. Arguments below −700 are clamped to −700."""
    x = maximum(x, -700.0)
    biased_exponent = fma(x, 1 / _LN2, _ROUNDING_BIAS)
    remainder = fma(biased_exponent - _ROUNDING_BIAS, -_LN2, x)
    significand = _evaluate_polynomial(remainder, _EXP_COEFFICIENTS)
    return add_uint64(significand, shift_left(biased_exponent, 52))


@inline
def ln(x: Vector) -> Vector:
    """Return the natural logarithm of `x` > 0."""
    biased_exponent = shift_right(add_uint64(x, _ONE_BITS - _SQRT_HALF_BITS), 52)
    significand = subtract_uint64(add_uint64(x, _ONE_BITS), shift_left(biased_exponent, 52))
    ratio = (significand - 1.0) / (significand + 1.0)
    exponent = bitwise_or(biased_exponent, _ROUNDING_BIAS_BITS) - (_ROUNDING_BIAS + 1023)
    return fma(exponent, _LN2, ratio * _evaluate_polynomial(ratio * ratio, _ATANH_COEFFICIENTS))


@inline
def tanh(x: Vector) -> Vector:
    """Return tanh(`x`) for `x` ≥ 0, from a Padé approximant of tanh(x/2) and angle doubling."""
    half_x = minimum(0.5 * x, 4.5)
    numerator = half_x * _evaluate_polynomial(half_x * half_x, (1.0, 378.0, 17325.0, 135135.0))
    denominator = _evaluate_polynomial(half_x * half_x, (28.0, 3150.0, 62370.0, 135135.0))
    sum_of_squares = fma(numerator, numerator, denominator * denominator)
    return (numerator + numerator) * denominator / sum_of_squares


@inline
def cos_sin(revolutions: Vector) -> tuple[Vector, Vector]:
    """Return the cosine and sine of 2π · `revolutions`, for `revolutions` in [−½, ½]."""
    half_angle = pi * revolutions
    cosine = _evaluate_polynomial(half_angle * half_angle, _COS_COEFFICIENTS)
    sine = half_angle * _evaluate_polynomial(half_angle * half_angle, _SIN_COEFFICIENTS)
    return (cosine - sine) * (cosine + sine), (sine + sine) * cosine


@inline
def rsqrt(x: Vector) -> Vector:
    """Return 1/√`x`, which is large but finite at 0. This is faster than sqrt and a division."""
    estimate = subtract_uint64(_RSQRT_MAGIC_BITS, shift_right(x, 1))
    error = fma(estimate * x, estimate, -1.0)
    correction = _evaluate_polynomial(error, (35 / 128, -5 / 16, 3 / 8, -1 / 2))
    return fma(estimate * error, correction, estimate)
