"""Cooperative coevolution, Algorithm 1 of Nakajima and Matsui.

Each policy of a team evolves in its own population of 2k individuals, one in each of the 2k teams.
"""

from math import inf, isfinite
from typing import NamedTuple

from ...runtime.compiler import device_function, inline
from ...runtime.lanes import Array, View, lanes, split_team_index
from ...runtime.memory_intrinsics import copy_to_stack, write_back
from ...runtime.sampling import (
    RandomStream,
    sample_geometric,
    sample_integer,
    sample_normal,
    sample_permutation,
    sample_uniform,
)
from ...runtime.stages import stage
from ...runtime.vector import LANES, find_lowest_bit, permute_lanes, splat, to_bitmask, where
from ..enums import Mutation, Selection

_RNG_STATE_SIZE = 4
_PARENT_BLOCK, _PARENT_LANE, _DISTINCT_BLOCK = range(3)  # the rows of `parent_locations`


class CoevolutionConfig(NamedTuple):
    selection: int  # a member of `Selection`
    epsilon: float  # the probability that a parent is chosen uniformly
    mutation: int  # a member of `Mutation`
    mutation_gap_scale: float  # of the geometric distribution of gaps between mutated weights
    initial_scale: float  # of a mutation, in generation 0
    scale_increment: float  # added to the scale in each generation


class Populations(NamedTuple):
    """Every policy's population. The fields after `parents` are workspace."""

    weights: Array  # [block, policy, weight, lane]
    inherited: Array  # [block, policy, value, lane]: the reward's state, copied with the weights
    parents: Array  # [policy, k]: the teams whose individuals were selected
    previous_values: Array  # [block, value, lane]: one population in the previous generation
    parent_locations: Array  # [3, lane]: the parents' blocks and lanes, and `distinct_blocks`
    distinct_blocks: Array  # [lane]: the blocks that hold the parents of one block
    team_order: Array  # [team]: a permutation
    parent_teams: Array  # [team]: each individual's parent
    team_fitness: Array  # [team]: one population's fitness


@device_function
def _copy_from_parents(values: View, policy: int, populations: Populations) -> None:
    """Give each team the `values`, [block, policy, value], of the team `parent_teams[team]`."""
    parent_teams, previous = populations.parent_teams, lanes(populations.previous_values)
    locations, value_count = lanes(populations.parent_locations), len(values[0, 0])
    if value_count == 0:
        return
    for block in range(len(values)):
        for index in range(value_count):
            previous[block, index] = values[block, policy, index]
    for block in range(len(values)):
        for lane in range(LANES):
            parent = parent_teams[min(block * LANES + lane, len(parent_teams) - 1)]
            locations[_PARENT_BLOCK, lane], locations[_PARENT_LANE, lane] = split_team_index(parent)
        pending_lanes, distinct_count = (1 << LANES) - 1, 0
        while pending_lanes:
            parent_block = locations[_PARENT_BLOCK, find_lowest_bit(pending_lanes)]
            populations.distinct_blocks[distinct_count] = parent_block
            locations[_DISTINCT_BLOCK, distinct_count] = parent_block
            pending_lanes &= ~to_bitmask(locations[_PARENT_BLOCK] == parent_block)
            distinct_count += 1
        children = values[block, policy]
        parent_blocks, parent_lanes = locations[_PARENT_BLOCK], locations[_PARENT_LANE]
        for i in range(0, value_count, 2):  # two values share each pass over the blocks
            j, value_i, value_j = min(i + 1, value_count - 1), splat(0), splat(0)
            for index in range(distinct_count):
                source = previous[populations.distinct_blocks[index]]
                is_source = parent_blocks == locations[_DISTINCT_BLOCK, index]
                value_i = where(is_source, permute_lanes(source[i], parent_lanes), value_i)
                value_j = where(is_source, permute_lanes(source[j], parent_lanes), value_j)
            children[i], children[j] = value_i, value_j


@stage
def generate_offspring(
    generation: int,
    _: int,
    rng_state: RandomStream,
    config: CoevolutionConfig,
    populations: Populations,
) -> None:
    """Copy the k parents in `populations`, mutate the copies, and assign all 2k to random teams.

    `config` gives the mutation, whose scale depends on `generation`. `rng_state` is advanced.
    """
    weights, rng = lanes(populations.weights), copy_to_stack(rng_state, _RNG_STATE_SIZE)
    team_order, parent_teams = populations.team_order, populations.parent_teams
    policy_count, parent_count = populations.parents.shape
    scale = config.initial_scale + generation * config.scale_increment
    for policy in range(policy_count):
        sample_permutation(rng, team_order)
        for index in range(parent_count):
            parent = populations.parents[policy, index]
            parent_teams[team_order[index]] = parent
            parent_teams[team_order[parent_count + index]] = parent
        _copy_from_parents(weights, policy, populations)
        _copy_from_parents(lanes(populations.inherited), policy, populations)
        weight = sample_geometric(rng, config.mutation_gap_scale)
        for index in range(parent_count):
            block, lane = split_team_index(team_order[parent_count + index])
            child = weights[block, policy]
            while weight < len(child):
                change = scale * sample_normal(rng)
                if config.mutation == Mutation.SCALED:
                    change *= child[weight, lane]
                elif config.mutation == Mutation.CAUCHY:
                    change /= sample_normal(rng)
                child[weight, lane] += change
                weight += 1 + sample_geometric(rng, config.mutation_gap_scale)
            weight -= len(child)
    write_back(rng, rng_state, _RNG_STATE_SIZE)


@inline
def _sort_by_fitness(team_order: Array, fitness: Array) -> None:
    """Sort `team_order` by descending `fitness`. Shell sort is in place, and unstable."""
    stride = len(team_order)
    while stride > 1:
        stride = max(stride // 3 | 1, 1)
        for start in range(stride, len(team_order)):
            team, index = team_order[start], start
            while index >= stride and fitness[team_order[index - stride]] < fitness[team]:
                team_order[index] = team_order[index - stride]
                index -= stride
            team_order[index] = team


@device_function
def select_teams(
    rng: RandomStream, config: CoevolutionConfig, fitness: Array, team_order: Array, parents: Array
) -> int:
    """Write one population's selected teams to `parents`, [k], and return the fittest team.

    `config` gives the selection rule. `fitness` and the workspace `team_order` are [team]. A
    fitness that is not finite ranks last, and every tie is broken at random with `rng`.
    """
    team_count, best_fitness, tie_count = len(fitness), -inf, 0
    for team in range(team_count):
        fitness[team] = fitness[team] if isfinite(fitness[team]) else -inf
        best_fitness = max(best_fitness, fitness[team])
    for team in range(team_count):
        team_order[tie_count] = team
        tie_count += fitness[team] == best_fitness
    best_team = team_order[sample_integer(rng, tie_count)]

    if config.selection != Selection.EPSILON_GREEDY:
        sample_permutation(rng, team_order)
    if config.selection == Selection.TRUNCATION:
        _sort_by_fitness(team_order, fitness)
    for index in range(len(parents)):
        if config.selection == Selection.TOURNAMENT:
            first, second = team_order[2 * index], team_order[2 * index + 1]
            parents[index] = first if fitness[first] >= fitness[second] else second
        elif config.selection == Selection.TRUNCATION:
            rank = index
            if sample_uniform(rng) < config.epsilon:
                rank += sample_integer(rng, team_count - index)
            parents[index] = team_order[rank]
            for later_rank in range(rank, index, -1):
                team_order[later_rank] = team_order[later_rank - 1]
        elif sample_uniform(rng) < config.epsilon:
            parents[index] = sample_integer(rng, team_count)
        else:
            parents[index] = (
                team_order[sample_integer(rng, tie_count)] if tie_count > 1 else best_team
            )
    return best_team


@stage
def select_parents(
    _: int,
    entry: int,
    rng: RandomStream,
    config: CoevolutionConfig,
    populations: Populations,
    fitness: Array,
    champions: Array,
) -> None:
    """Set `populations.parents` by `fitness`, [block, policy, lane], `config` and `rng`.

    Each population's fittest individual is written to `champions[entry]`, [policy, weight].
    """
    team_fitness, team_order = populations.team_fitness, populations.team_order
    for policy in range(len(populations.parents)):
        for team in range(len(team_fitness)):
            block, lane = split_team_index(team)
            team_fitness[team] = lanes(fitness)[block, policy, lane]
        best_team = select_teams(rng, config, team_fitness, team_order, populations.parents[policy])
        block, lane = split_team_index(best_team)
        weights = lanes(populations.weights)[block, policy]
        for weight in range(len(weights)):
            champions[entry, policy, weight] = weights[weight, lane]
