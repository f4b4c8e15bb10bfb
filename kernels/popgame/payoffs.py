"""Payoffs, the global utility G, and the rewards that are derived from them.

The functions share these parameters:
    payoff_kind: A `Payoff` value.
    offset: B in the linear payoff B − d/γ.
    player_count: d, the number of agents that play a choice.
    capacity: γ, the capacity of that choice.
"""

from math import sqrt

from ..runtime.compiler import inline, kernel
from ..runtime.lanes import Array
from .enums import Payoff, Reward


@inline
def exp_minus(x: float) -> float:
    """Return exp(−x) for `x` ≥ 0, to 12 digits. The C library's result differs between CPUs."""
    x, squaring_count = min(x, 750.0), 0
    while x > 0.25:
        x, squaring_count = 0.5 * x, squaring_count + 1
    value = 1.0
    for power in range(12, 0, -1):
        value = 1 - x * (1 / power) * value
    for _ in range(squaring_count):
        value *= value
    return value


@inline
def compute_payoff(payoff_kind: int, offset: float, player_count: float, capacity: float) -> float:
    """Return the payoff of each of `player_count` ≥ 1 players of a choice with `capacity`."""
    if payoff_kind == Payoff.LINEAR:
        return offset - player_count / capacity
    if payoff_kind == Payoff.BAR:
        return player_count * exp_minus(player_count / capacity)
    if payoff_kind == Payoff.SHARE:
        return capacity / player_count
    return sqrt(capacity / player_count)


@inline
def get_payoff_weight(payoff_kind: int, player_count: float) -> float:
    """Return the weight of a choice's payoff in G: `player_count`, at most 1 in the bar problem."""
    return min(player_count, 1.0) if payoff_kind == Payoff.BAR else player_count


@inline
def compute_utility(payoff_kind: int, offset: float, player_count: float, capacity: float) -> float:
    """Return the contribution to G of a choice with `player_count` ≥ 0 players and `capacity`."""
    weight = get_payoff_weight(payoff_kind, player_count)
    return weight * compute_payoff(payoff_kind, offset, max(player_count, 1.0), capacity)


@inline
def compute_g(payoff_kind: int, played_counts: Array, payoffs: Array, choice_count: int) -> float:
    """Return G from the `played_counts` and per-player `payoffs` of `choice_count` choices."""
    g = 0.0
    for choice in range(choice_count):
        g += get_payoff_weight(payoff_kind, float(played_counts[choice])) * payoffs[choice]
    return g


@inline
def compute_reward(
    reward_kind: int,
    payoff_kind: int,
    offset: float,
    player_count: float,
    capacity: float,
    payoff: float,
    g: float,
) -> float:
    """Return the reward of each of the `player_count` ≥ 1 players of a choice.

    `reward_kind` is a `Reward` value, `payoff` is the choice's payoff per player, and `g` is the
    step's global utility.
    """
    if reward_kind == Reward.DIFFERENCE:
        utility = get_payoff_weight(payoff_kind, player_count) * payoff
        return utility - compute_utility(payoff_kind, offset, player_count - 1, capacity)
    return payoff if reward_kind == Reward.LOCAL else g


@kernel
def fill_payoffs(
    payoff_kind: int, offset: float, player_counts: Array, capacities: Array, payoffs: Array
) -> None:
    """Fill `payoffs` elementwise from `player_counts` and `capacities`, all 1-D of one length."""
    for index in range(len(payoffs)):
        payoffs[index] = compute_payoff(
            payoff_kind, offset, player_counts[index], capacities[index]
        )
