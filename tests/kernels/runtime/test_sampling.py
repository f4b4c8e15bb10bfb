"""The scalar samplers, compared with NumPy's generator."""

import numpy as np
import pytest
from numba import njit

from mal_kernels.runtime.sampling import sample_exponential, sample_normal, sample_uniform


@pytest.mark.parametrize(
    "sampler, numpy_method",
    [
        (sample_uniform, "random"),
        (sample_normal, "standard_normal"),
        (sample_exponential, "standard_exponential"),
    ],
)
def test_sampler_matches_numpy_generator_with_same_state(sampler, numpy_method):
    @njit
    def fill_samples(rng, samples):
        for index in range(len(samples)):
            samples[index] = sampler(rng)

    bit_generator = np.random.SFC64(5)
    actual = np.empty(100_000)
    fill_samples(bit_generator.state["state"]["state"], actual)
    expected = getattr(np.random.Generator(bit_generator), numpy_method)(len(actual))
    np.testing.assert_allclose(actual, expected, rtol=1e-14)
