"""An evolution strategy (Salimans et al. 2017) with antithetic sampling and Adam.

Teams j and k + j play mean ± σ·signs[j]. Each policy has its own mean, signs and fitness.
"""

from math import isfinite, sqrt
from typing import NamedTuple

from numpy import int64, uint64

from ...runtime.lanes import Array, lanes, split_team_index
from ...runtime.sampling import RandomStream, sample_uint64
from ...runtime.stages import stage

_BETA1, _BETA2 = 0.9, 0.99  # Adam's decay rates


class StrategySchedule(NamedTuple):
    initial_noise: float  # σ in generation 0
    initial_learning_rate: float
    decay_per_generation: float  # the fraction of both initial values that is subtracted


class StrategyState(NamedTuple):
    weights: Array  # [block, policy, weight, lane]: the perturbed policies
    mean: Array  # [policy, weight]
    moments: Array  # [(first, second), policy, weight]: Adam's moment estimates
    bias_corrections: Array  # Adam's 1 − beta1**t and 1 − beta2**t
    signs: Array  # [policy, pair, weight]: the perturbations, ±1
    gradient: Array  # [weight]: workspace


@stage
def perturb_mean(
    generation: int, _: int, rng: RandomStream, schedule: StrategySchedule, state: StrategyState
) -> None:
    """Draw `state.signs` from `rng`, and write each antithetic pair to `state.weights`.

    `schedule` gives the size of the perturbation in `generation`.
    """
    policy_count, pair_count, weight_count = state.signs.shape
    noise = schedule.initial_noise * (1 - schedule.decay_per_generation * generation)
    for policy in range(policy_count):
        mean = state.mean[policy]
        for pair in range(pair_count):
            signs = state.signs[policy, pair]
            for first in range(0, weight_count, 64):
                random_bits = sample_uint64(rng)
                for bit in range(min(64, weight_count - first)):
                    signs[first + bit] = 2 * int64(random_bits >> uint64(bit) & uint64(1)) - 1
            for side in range(2):
                block, lane = split_team_index(side * pair_count + pair)
                weights, signed_noise = lanes(state.weights)[block, policy], noise * (1 - 2 * side)
                for weight in range(weight_count):
                    weights[weight, lane] = mean[weight] + signed_noise * signs[weight]


@stage
def update_mean(
    generation: int,
    entry: int,
    schedule: StrategySchedule,
    state: StrategyState,
    fitness: Array,
    champions: Array,
) -> None:
    """Move `state.mean` one Adam step along the gradient that `fitness` estimates.

    `fitness` is [block, policy, lane], and a pair in which it is not finite is skipped. `schedule`
    gives the learning rate. The new mean is written to `champions[entry]`, [policy, weight].
    """
    policy_count, pair_count, weight_count = state.signs.shape
    decay = 1 - schedule.decay_per_generation * generation
    learning_rate, gradient = schedule.initial_learning_rate * decay, state.gradient
    first_moment, second_moment = state.moments[0], state.moments[1]
    corrections = state.bias_corrections
    corrections[0] += (1 - _BETA1) * (1 - corrections[0])
    corrections[1] += (1 - _BETA2) * (1 - corrections[1])
    for policy in range(policy_count):
        for weight in range(weight_count):
            gradient[weight] = 0
        for pair in range(pair_count):
            plus_block, plus_lane = split_team_index(pair)
            minus_block, minus_lane = split_team_index(pair_count + pair)
            plus_fitness = 1.0 * lanes(fitness)[plus_block, policy, plus_lane]  # in float64
            fitness_difference = plus_fitness - lanes(fitness)[minus_block, policy, minus_lane]
            if isfinite(fitness_difference):
                for weight in range(weight_count):
                    gradient[weight] += fitness_difference * state.signs[policy, pair, weight]
        for weight in range(weight_count):
            derivative, index = gradient[weight], (policy, weight)
            first_moment[index] += (1 - _BETA1) * (derivative - first_moment[index])
            second_moment[index] += (1 - _BETA2) * (derivative * derivative - second_moment[index])
            denominator = sqrt(second_moment[index] / corrections[1]) + 1e-30
            state.mean[index] += learning_rate * first_moment[index] / corrections[0] / denominator
            champions[entry, policy, weight] = state.mean[index]
