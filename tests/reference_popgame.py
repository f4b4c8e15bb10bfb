"""A reference implementation of the population game with ε-greedy learners, in NumPy."""

import numpy as np


def compute_payoff(settings, player_counts, capacities):
    """Return the payoff per player for `player_counts` and `capacities`, which broadcast."""
    if settings.payoff == "linear":
        return settings.offset - player_counts / capacities
    if settings.payoff == "share":
        return capacities / player_counts
    return np.sqrt(capacities / player_counts)


def simulate_errors(settings, epsilon, run_count, rng):
    """Simulate `run_count` runs of the game in `settings` at `epsilon`, drawing from `rng`.

    Return the mean errors after the burn-in, as [run, (greedy, played, exploration)].
    """
    choice_count = len(settings.capacities)
    shape = run_count, settings.agents, choice_count
    values = np.full(shape, settings.initial_value)
    capacities = np.tile(settings.capacities, (run_count, 1))
    error_sums, choices = np.zeros((run_count, 3)), np.arange(choice_count)
    for step in range(settings.steps):
        is_maximal = values == values.max(2, keepdims=True)
        greedy_choices = (is_maximal * (1 + rng.random(shape))).argmax(2)  # breaks ties at random
        is_exploring = rng.random(shape[:2]) < epsilon
        random_choices = rng.integers(choice_count, size=shape[:2])
        is_played = np.where(is_exploring, random_choices, greedy_choices)[..., None] == choices
        greedy_counts = (greedy_choices[..., None] == choices).sum(1)
        played_counts = is_played.sum(1)

        rewards = compute_payoff(settings, np.maximum(played_counts, 1), capacities)[:, None]
        rewards = rewards + settings.noise * rng.standard_normal((*shape[:2], 1))
        values = np.where(is_played, values + settings.alpha * (rewards - values), values)

        if step >= settings.burn_in:
            equilibrium = settings.agents * capacities / capacities.sum(1, keepdims=True)
            deviations = [
                greedy_counts - equilibrium,
                played_counts - equilibrium,
                played_counts - greedy_counts,
            ]
            error_sums += np.square(deviations).sum(2).T

        capacities = capacities + np.multiply(settings.drift, rng.uniform(-1, 1, capacities.shape))
        capacities = settings.min_capacity + abs(capacities - settings.min_capacity)
    return error_sums / (settings.steps - settings.burn_in)
