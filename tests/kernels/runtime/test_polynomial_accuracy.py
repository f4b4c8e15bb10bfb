"""The accuracy of the SIMD polynomial approximations, compared with NumPy."""

import numpy as np
import pytest

from mal_kernels.runtime import simd_math
from mal_kernels.runtime.lanes import view_as_vectors
from mal_kernels.runtime.stages import stage


@stage
def _evaluate_functions(step, _, inputs, outputs):
    input_vectors, output_vectors = view_as_vectors(inputs), view_as_vectors(outputs)
    for index in range(len(input_vectors)):
        x = input_vectors[index]
        output_vectors[0, index] = simd_math.exp(0.0 - x)
        output_vectors[1, index] = simd_math.ln(x)
        output_vectors[2, index] = simd_math.tanh(x)
        output_vectors[3, index] = simd_math.rsqrt(x)
        output_vectors[4, index], output_vectors[5, index] = simd_math.cos_sin(x / 700 - 0.5)


def test_polynomial_approximations_are_accurate_to_seven_digits():
    x, outputs = np.geomspace(1e-30, 700, 8000), np.zeros((6, 8000))
    _evaluate_functions(x, outputs)()
    expected = np.array([np.exp(-x), np.log(x), np.tanh(x), x**-0.5])
    assert outputs[:4] == pytest.approx(expected, rel=5e-7, abs=0)
    angle = 2 * np.pi * (x / 700 - 0.5)
    assert outputs[4:] == pytest.approx(np.array([np.cos(angle), np.sin(angle)]), abs=1e-8)
