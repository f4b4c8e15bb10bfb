"""Advantageous probabilities (eqs. 2 to 5): the probability that a choice has the best reward."""

import dataclasses
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .settings import GameSettings
from .theory_reports import AdvantageCase

Array = NDArray[np.float64]

FALLBACK_NOISE = 0.01  # used for a noiseless game, whose probabilities would be degenerate
# Gauss–Hermite quadrature for expectations over a standard normal variable.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(64)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_MAX_TERMS_PER_CHUNK = 2**22


def _evaluate_payoffs(settings: GameSettings, player_counts: Any, capacities: Any) -> Array:
    # Imported lazily: the bounds of a noiseless game need no kernel.
    from .kernel_inputs import evaluate_payoffs

    return evaluate_payoffs(settings, player_counts, capacities)


def compute_probabilities(means: Any, noise: float) -> Array:
    """Return ρ of eq. 2, [..., choice], for independent normal rewards.

    Args:
        means: [..., choice], the mean reward of each choice.
        noise: The standard deviation of each reward. If it is 0, tied maxima have equal ρ.
    """
    means = np.asarray(means, float)
    if noise == 0:
        is_maximum = means == means.max(-1, keepdims=True)
        return np.asarray(is_maximum / is_maximum.sum(-1, keepdims=True))
    choice_count = means.shape[-1]
    rows = means.reshape(-1, choice_count)
    rho = np.empty_like(rows)
    chunk_size = max(_MAX_TERMS_PER_CHUNK // (choice_count * len(_NODES)), 1)
    for start in range(0, len(rows), chunk_size):
        chunk = slice(start, start + chunk_size)
        for choice in range(choice_count):
            margins = (rows[chunk][:, [choice]] - np.delete(rows[chunk], choice, 1)) / noise
            rho[chunk, choice] = ndtr(margins[..., None] + _NODES).prod(1) @ _WEIGHTS
    return rho.reshape(means.shape)


def compute_fisher_information(settings: GameSettings, equilibrium: Array) -> Array:
    """Return g of eq. 8, Σ_k (∂ρ_k/∂d_c)² / ρ_k, [choice], for the game of `settings`.

    At the counts `equilibrium`, [choice], all payoffs are equal and each ρ is 1/K.
    """
    choice_count = settings.choice_count
    if settings.noise == 0:
        return np.full(choice_count, np.inf)
    density = np.exp(-(_NODES**2) / 2) / np.sqrt(2 * np.pi)
    tie_density = density * ndtr(_NODES) ** (choice_count - 2) @ _WEIGHTS
    # A central difference, without the offset, which would only add rounding error.
    zero_offset_settings = dataclasses.replace(settings, offset=0.0)
    perturbed_counts = np.outer([1 - 1e-5, 1 + 1e-5], equilibrium)
    below, above = _evaluate_payoffs(zero_offset_settings, perturbed_counts, settings.capacities)
    slope = (above - below) / (2e-5 * equilibrium)
    return np.asarray(
        choice_count**2 * (choice_count - 1) * (tie_density * slope / settings.noise) ** 2
    )


def _compute_mean_probabilities(means: Array, noise: float, rng: np.random.Generator) -> Array:
    """Return ρ averaged over the rows of `means`, or over a sample if too many are distinct."""
    max_row_count = max(2 * 10**5 // means.shape[1] ** 2, 20)
    # Rows are deduplicated by a random projection, which sorts much faster than the rows do.
    distinct = np.unique_all(means @ rng.random(means.shape[1]))
    if len(distinct.counts) > max_row_count:
        return compute_probabilities(rng.choice(means, max_row_count), noise).mean(0)
    return np.average(compute_probabilities(means[distinct.indices], noise), 0, distinct.counts)


def compare_probabilities(
    settings: GameSettings, epsilon: float, other_counts: Any, capacities: Any, values: Array | None
) -> AdvantageCase:
    """Return one agent's ideal, practical and learned ρ, and their total-variation distances.

    Args:
        settings: The game's payoff, noise and seed.
        epsilon: The other agents' exploration probability.
        other_counts: [choice], the number of other agents greedy on each choice.
        capacities: [choice], the current capacities.
        values: [agent, choice], action values over which the learned ρ is averaged.
            If None, the learned ρ is omitted.
    """
    noise = settings.noise or FALLBACK_NOISE
    choice_count = len(other_counts)
    rng = np.random.default_rng(settings.seed)
    explorer_counts = rng.binomial(other_counts, epsilon, (10**6 // choice_count, choice_count))
    arrival_counts = rng.multinomial(
        explorer_counts.sum(1), np.full(choice_count, 1 / choice_count)
    )
    played_counts = other_counts - explorer_counts + arrival_counts
    greedy_payoffs = _evaluate_payoffs(settings, other_counts + 1, capacities)
    sampled_payoffs = _evaluate_payoffs(settings, played_counts + 1, capacities)
    rho = {
        "ideal": compute_probabilities(greedy_payoffs, noise),  # eq. 4
        "practical": _compute_mean_probabilities(sampled_payoffs, noise, rng),  # eq. 5
    }
    if values is not None:
        rho["learned"] = _compute_mean_probabilities(values, noise, rng)
    case: AdvantageCase = {
        "epsilon": epsilon,
        "others": other_counts.tolist(),
        "ideal": rho["ideal"].tolist(),
        "practical": rho["practical"].tolist(),
        "best": {name: int(rho[name].argmax()) for name in rho},  # eq. 3
        "distances": {
            f"{first}_{second}": float(abs(rho[first] - rho[second]).sum() / 2)
            for first, second in combinations(rho, 2)
        },
    }
    if values is not None:
        case["learned"] = rho["learned"].tolist()
    return case
