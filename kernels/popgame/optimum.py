"""The maximum of G over all integer allocations of agents to choices.

`payoffs.py` describes the parameters `payoff_kind`, `offset`, `player_count` and `capacity`.
"""

from math import inf
from typing import Any

from ..runtime.compiler import device_function, inline
from ..runtime.lanes import Array
from .enums import Payoff
from .payoffs import compute_utility


@inline
def compute_linear_marginals(offset: float, player_count: float, capacity: Any) -> tuple[Any, ...]:
    """Return (utility, marginal gain, marginal loss) under the linear payoff, with one division.

    `capacity` is a scalar or a SIMD vector. The loss is undefined if `player_count` is 0.
    """
    inverse_capacity = 1.0 / capacity
    gain = offset - (2 * player_count + 1) * inverse_capacity
    loss = offset - (2 * player_count - 1) * inverse_capacity
    return player_count * (offset - player_count * inverse_capacity), gain, loss


@inline
def compute_marginals(
    payoff_kind: int, offset: float, player_count: float, capacity: float
) -> tuple[float, ...]:
    """Return a choice's utility, the gain from adding a player and the loss from removing one.

    The loss is infinite if `player_count` is 0.
    """
    if payoff_kind == Payoff.LINEAR:
        utility, gain, loss = compute_linear_marginals(offset, player_count, capacity)
    else:
        utility = compute_utility(payoff_kind, offset, player_count, capacity)
        gain = compute_utility(payoff_kind, offset, player_count + 1, capacity) - utility
        loss = utility - compute_utility(payoff_kind, offset, max(player_count - 1, 0.0), capacity)
    return utility, gain, loss if player_count else inf


@inline
def _maximise_by_exchange(
    payoff_kind: int, offset: float, capacities: Array, counts: Array
) -> float:
    """Move single agents between the `counts` of choices while G increases, and return G.

    This local search finds the global maximum if every choice's utility is concave.
    """
    while True:
        g, max_gain, min_loss = 0.0, -inf, inf
        target, source = 0, 0
        for choice in range(len(counts)):
            utility, gain, loss = compute_marginals(
                payoff_kind, offset, counts[choice], capacities[choice]
            )
            g += utility
            if gain > max_gain:
                max_gain, target = gain, choice
            if loss < min_loss:
                min_loss, source = loss, choice
        if max_gain <= min_loss or target == source:
            return g
        counts[target] += 1
        counts[source] -= 1


@inline
def _maximise_overfull_bar(
    agent_count: int, capacities: Array, counts: Array, gains: Array
) -> float:
    """Return the maximum G of a bar problem in which `agent_count` exceeds the total capacity.

    A choice's utility is convex above twice its capacity, so at most one choice is in that range
    at the optimum. Each choice is tried as that overflow choice, while the others are filled in
    descending order of marginal gain. `counts` and `gains` are [choice] scratch arrays.
    """
    best_g, payoff_kind = 0.0, Payoff.BAR.value
    for overflow_choice in range(len(counts)):
        for choice in range(len(counts)):
            counts[choice] = 0
            gains[choice] = (
                -inf
                if choice == overflow_choice
                else compute_utility(payoff_kind, 0.0, 1.0, capacities[choice])
            )
        other_utility = 0.0
        for overflow_count in range(agent_count, -1, -1):
            overflow_utility = compute_utility(
                payoff_kind, 0.0, float(overflow_count), capacities[overflow_choice]
            )
            best_g = max(best_g, other_utility + overflow_utility)
            target = 0
            for choice in range(len(counts)):
                target = choice if gains[choice] > gains[target] else target
            if gains[target] == -inf:
                break
            other_utility += gains[target]
            counts[target] += 1
            is_concave = counts[target] <= 2 * capacities[target] + 1
            gains[target] = (
                compute_marginals(payoff_kind, 0.0, counts[target], capacities[target])[1]
                if is_concave
                else -inf
            )
    return best_g


@device_function
def compute_optimal_g(
    payoff_kind: int,
    offset: float,
    agent_count: int,
    capacities: Array,
    counts: Array,
    scratch: Array,
) -> float:
    """Return the maximum G over all allocations of `agent_count` agents.

    Args:
        payoff_kind: A `Payoff` value.
        offset: The offset of the linear payoff.
        agent_count: The number of agents.
        capacities: [choice].
        counts: [choice]. Any allocation of the agents. The local search starts from it and
            updates it in place, which gives the next call a warm start.
        scratch: [2, choice]. Overwritten.
    """
    if payoff_kind == Payoff.BAR:
        total_capacity = 0
        for choice in range(len(counts)):
            total_capacity += int(capacities[choice])
        if agent_count > total_capacity:
            return _maximise_overfull_bar(agent_count, capacities, scratch[0], scratch[1])
    return _maximise_by_exchange(payoff_kind, offset, capacities, counts)
