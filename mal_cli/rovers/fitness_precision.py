"""Conversion of a user-defined reward's float64 or int64 fitness to the optimisers' float32."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from mal_kernels.runtime.lanes import Array

from ..config.source import Source
from ..errors import UserCodeError
from .probe import probe_reward
from .task import RoverTask

_MIN_RESOLVED_GAP_ULPS = 16  # float32 spacings between adjacent values that count as resolved
_ROUNDING_NOISE_ULPS = 8  # float64 spacings, up to which two values differ only by rounding
_MAX_UNRESOLVED_FRACTION = 0.1  # of the gaps that exceed the rounding noise


def _is_resolved_in_float32(fitness: Array) -> bool:
    """Return whether float32 distinguishes the teams in each column of `fitness`, [team, rover]."""
    with np.errstate(over="ignore", invalid="ignore"):
        sorted_fitness = np.sort(fitness.astype(float), 0)
        gaps, magnitudes = np.diff(sorted_fitness, axis=0), np.abs(sorted_fitness[1:])
        is_distinct = gaps > _ROUNDING_NOISE_ULPS * np.spacing(magnitudes)
        # The spacing is NaN if a magnitude overflows float32, so that gap is unresolved.
        is_resolved = gaps >= _MIN_RESOLVED_GAP_ULPS * np.spacing(magnitudes.astype(np.float32))
    unresolved_counts = (is_distinct & ~is_resolved).sum(0)
    return bool((unresolved_counts <= _MAX_UNRESOLVED_FRACTION * is_distinct.sum(0)).all())


@lru_cache(maxsize=256)
def _can_round_to_float32(settings: RoverTask, reward: Source, load_id: str) -> bool:
    """Return whether float32 resolves the fitness that `reward` gives the probe's teams.

    The probe is used because the teams of a converged population are too similar to decide this.
    Its seed and world are fixed, so that the result does not depend on how the runs are divided
    between experiments. `load_id` serves only as a part of the cache key.
    """
    with suppress(UserCodeError):
        probe_outputs = probe_reward(settings.replace_values(seed=0, first_world=0), reward)
        return all(_is_resolved_in_float32(fitness) for fitness, *_ in probe_outputs)
    return False


def _rank_values(values: Array) -> Array:
    """Return the dense ranks of `values`, from 0."""
    return np.unique(values, return_inverse=True)[1]


def _centre_values(values: Array) -> Array:
    """Return `values` minus their median, rescaled if float32 could underflow or overflow."""
    centred = values - np.median(values)
    magnitude = np.abs(centred).max()
    if magnitude == 0 or 1e-20 < magnitude < 1e30:
        return np.asarray(centred)
    return np.asarray(centred / magnitude)


def convert_fitness(fitness: Array, settings: RoverTask, reward: Source) -> Array:
    """Return values [team, rover] that, in float32, have the same effect on selection as `fitness`.

    If rounding would lose the differences between the teams, for example because of a large offset,
    the result contains only what the optimiser uses: ranks, or differences from the median.

    Args:
        fitness: [team, rover], of any numeric type.
        settings: The settings of the experiment, which determine the optimiser.
        reward: The user-defined function that returned `fitness`.
    """
    if fitness.dtype.itemsize < 8 or _can_round_to_float32(settings, reward, reward.load_id):
        return fitness
    # A shared policy's fitness is the sum of a row, so all columns but the first remain 0.
    policy_fitness = fitness.sum(1, keepdims=True) if settings.shared_policy else fitness
    transform_values = _rank_values if settings.build_trainer().uses_ranks else _centre_values
    converted = np.zeros(fitness.shape, np.float32)
    for policy_index, column in enumerate(policy_fitness.T):
        is_finite = np.isfinite(column)
        if is_finite.any():
            converted[is_finite, policy_index] = transform_values(column[is_finite])
        converted[~is_finite, policy_index] = np.nan
    return converted
