"""Scalar random sampling.

A stream is the state of NumPy's SFC64 generator, four uint64 words, and produces the same values
as a `numpy.random.Generator` in that state. The inlined state update is up to three times as fast
as a call to a Generator, and a checkpoint stores the state like any other array.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload
from numba.np.random import distributions, generator_core
from numba.np.random._constants import ke_double, ki_double, we_double, wi_double
from numpy import int64, uint64

from .compiler import device_function, inline
from .lanes import Array

RandomStream: TypeAlias = Array

_MAX_GEOMETRIC_SAMPLE = 2.0**60  # Effectively infinite, but representable as an int64.


def create_streams(seed: np.random.SeedSequence, count: int = 1) -> Array:
    """Return `count` independent streams derived from `seed`, with shape [count, 4]."""
    return seed.generate_state(4 * count, np.uint64).reshape(count, 4)


@inline
def _peek_uint64(rng: RandomStream) -> uint64:
    """Return the next output of `rng` without advancing it."""
    return rng[0] + rng[1] + rng[3]


@inline
def sample_uint64(rng: RandomStream) -> uint64:
    """Advance `rng` by one SFC64 step and return 64 random bits."""
    output, b, c, counter = _peek_uint64(rng), rng[1], rng[2], rng[3]
    rng[0] = b ^ (b >> uint64(11))
    rng[1] = c + (c << uint64(3))
    rng[2] = ((c << uint64(24)) | (c >> uint64(40))) + output
    rng[3] = counter + uint64(1)
    return output


@inline
def sample_uniform(rng: RandomStream) -> float:
    """Return a uniform sample in [0, 1) from `rng`."""
    return int64(sample_uint64(rng) >> uint64(11)) * 2.0**-53


@inline
def seed_substream(rng: RandomStream, key: RandomStream, substream_index: int) -> None:
    """Seed `rng` from `key` and `substream_index`, with NumPy's 12 warm-up steps for SFC64."""
    rng[0], rng[1], rng[2], rng[3] = key[0], key[1] + uint64(substream_index), key[2], 1
    for _ in range(12):
        sample_uint64(rng)


def _register_rng_overload(numba_function: Any, sampler: Any) -> None:
    """Implement `numba_function` as `sampler`, so that Numba's distributions accept a stream."""

    @overload(numba_function, inline="always")
    def select_implementation(bitgen: Any) -> Any:
        def call_sampler(bitgen: Any) -> Any:
            return sampler(bitgen)

        return call_sampler if isinstance(bitgen, types.Array) else None


_register_rng_overload(generator_core.next_uint64, sample_uint64)
_register_rng_overload(generator_core.next_double, sample_uniform)
_sample_normal_slow_path = device_function(distributions.random_standard_normal)
_sample_exponential_slow_path = device_function(distributions.random_standard_exponential)


# The ziggurat method accepts 98% of its first candidates. The next two functions handle that case
# without a call or an unpredictable branch. Otherwise they do not advance the stream, so that the
# full algorithm starts from the same output.


@inline
def sample_normal(rng: RandomStream) -> float:
    """Return a standard normal sample from `rng`."""
    output = _peek_uint64(rng)
    layer_index = int64(output & uint64(255))
    magnitude = int64(output >> uint64(9)) & (2**52 - 1)
    if magnitude >= int64(ki_double[layer_index]):
        return _sample_normal_slow_path(rng)
    sample_uint64(rng)
    sign = 1 - (int64(output >> uint64(7)) & 2)
    return sign * magnitude * wi_double[layer_index]


@inline
def sample_exponential(rng: RandomStream) -> float:
    """Return a standard exponential sample from `rng`."""
    output = _peek_uint64(rng)
    layer_index = int64(output >> uint64(3)) & 255
    magnitude = int64(output >> uint64(11))
    if magnitude >= int64(ke_double[layer_index]):
        return _sample_exponential_slow_path(rng)
    sample_uint64(rng)
    return magnitude * we_double[layer_index]


def compute_geometric_scale(probability: float) -> float:
    """Return the `scale` of `sample_geometric` for a success `probability` p: -1 / ln(1 - p)."""
    if probability >= 1:
        return 0.0
    max_scale = _MAX_GEOMETRIC_SAMPLE**2
    return min(-1 / math.log1p(-probability), max_scale) if probability > 0 else max_scale


@inline
def sample_geometric(rng: RandomStream, scale: float) -> int:
    """Sample from `rng` the number of failed Bernoulli trials before the next success.

    `scale` comes from `compute_geometric_scale`. The cost is one sample per success, not per trial.
    """
    return int(min(sample_exponential(rng) * scale, _MAX_GEOMETRIC_SAMPLE))


@inline
def sample_integer(rng: RandomStream, upper_bound: int) -> int:
    """Return a uniform integer in [0, `upper_bound`) from `rng`."""
    return int(sample_uniform(rng) * upper_bound)


@inline
def sample_permutation(rng: RandomStream, permutation: Array) -> None:
    """Fill `permutation` with its indices in random order from `rng` (inside-out Fisher-Yates)."""
    for index in range(len(permutation)):
        swap_index = sample_integer(rng, index + 1)
        permutation[index] = permutation[swap_index]
        permutation[swap_index] = index
