"""The distributions of coevolution's selection and mutation, and the inheritance of estimators."""

import numpy as np
import pytest
from numba import njit
from rover_episodes import start_training
from scipy import stats

from mal_cli.learning.optimisers.coevolution import Coevolution
from mal_cli.rovers.settings import RoverSettings
from mal_kernels.learning.optimisers.coevolution import select_teams
from mal_kernels.runtime.lanes import from_lanes, to_lanes
from mal_kernels.runtime.sampling import create_streams

SAMPLE_COUNT = 6000
ROVER_COUNT = 20
PARENT_COUNT = 21
TEAM_COUNT = 2 * PARENT_COUNT


@njit
def _repeat_selection(rng, config, fitness, team_order, parents, champions):
    for sample in range(len(parents)):
        champions[sample] = select_teams(rng, config, fitness, team_order, parents[sample])


def sample_selections(fitness, **options):
    """Return the parents, [sample, k], and champions, [sample], selected by `fitness`, [team]."""
    (rng,) = create_streams(np.random.SeedSequence(0))
    config = Coevolution(**options).build_config(generation_count=1)
    team_order = np.zeros(len(fitness), int)
    parents = np.zeros((SAMPLE_COUNT, len(fitness) // 2), int)
    champions = np.zeros(SAMPLE_COUNT, int)
    _repeat_selection(rng, config, np.array(fitness, float), team_order, parents, champions)
    return parents, champions


def select_reference_parents(fitness, selection, epsilon, rng):
    """Return the k teams that the rule `selection` chooses by `fitness`, in pure Python."""
    team_count = len(fitness)
    if selection == "tournament":
        pairs = rng.permutation(team_count).reshape(-1, 2)
        return [max(pair, key=fitness.__getitem__) for pair in pairs]
    parents = []
    remaining_teams = list(range(team_count))
    for _ in range(team_count // 2):
        max_fitness = max(fitness[team] for team in remaining_teams)
        fittest_teams = [team for team in remaining_teams if fitness[team] == max_fitness]
        candidates = remaining_teams if rng.random() < epsilon else fittest_teams
        parents.append(candidates[rng.integers(len(candidates))])
        if selection == "truncation":
            remaining_teams.remove(parents[-1])
    return parents


def count_selections(parents, team_count):
    """Return how often each team occurs in `parents`, [sample, k], as [sample, team]."""
    return (np.array(parents)[..., None] == np.arange(team_count)).sum(1)


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["epsilon-greedy", "truncation", "tournament"])
@pytest.mark.parametrize("fitness", [[3, 1, 4, 0, 5, 9, 2, 6], [2, 7, 7, 2, 2, 0, 7, 2], [1] * 6])
def test_selection_frequencies_match_the_reference(selection, fitness):
    parents, champions = sample_selections(fitness, selection=selection, epsilon=0.3)
    rng = np.random.default_rng(1)
    reference_parents = [
        select_reference_parents(fitness, selection, 0.3, rng) for _ in range(SAMPLE_COUNT)
    ]
    counts = count_selections(parents, len(fitness))
    reference_counts = count_selections(reference_parents, len(fitness))
    standard_errors = np.sqrt((counts.var(0) + reference_counts.var(0)) / SAMPLE_COUNT)
    assert (abs(counts.mean(0) - reference_counts.mean(0)) <= 4.5 * standard_errors).all()
    if selection != "epsilon-greedy":  # The other rules sample without replacement.
        assert counts.max() == 1

    is_fittest = np.equal(fitness, max(fitness))
    champion_frequencies = np.bincount(champions, minlength=len(fitness)) / SAMPLE_COUNT
    np.testing.assert_allclose(champion_frequencies, is_fittest / is_fittest.sum(), atol=0.03)


@pytest.mark.parametrize("team_count", [2, 14, 50, 200])
def test_truncation_with_zero_epsilon_selects_the_fittest_half_in_descending_order(team_count):
    fitness = np.random.default_rng(team_count).normal(size=team_count)
    parents, _ = sample_selections(fitness, selection="truncation", epsilon=0)
    assert (parents == np.argsort(-fitness)[: team_count // 2]).all()


@pytest.mark.parametrize("selection", ["epsilon-greedy", "truncation"])
def test_non_finite_fitness_ranks_last(selection):
    fitness = [np.nan, -5, np.inf, -1e30, -np.inf, -7]
    parents, champions = sample_selections(fitness, selection=selection, epsilon=0)
    assert set(champions) == {1}
    assert set(parents.ravel()) <= {1, 3, 5}


def generate_offspring(generation=0, **options):
    """Return the weights, [team, rover, weight], of each policy's parent and of the policy itself.

    Every estimator is filled with its team's index beforehand, so the estimator that a policy
    inherits identifies its parent. Each selected parent must have exactly two descendants.
    """
    settings = RoverSettings.from_options(
        reward="approx", rovers=ROVER_COUNT, population=PARENT_COUNT, **options
    )
    training = start_training(settings)
    iteration = training.iteration
    rng = np.random.default_rng(0)
    weight_shape = TEAM_COUNT, ROVER_COUNT, settings.weight_count
    initial_weights = rng.normal(size=weight_shape).astype(np.float32)
    iteration.weights[:] = to_lanes(initial_weights)
    iteration.credit.inherited[:] = to_lanes(np.arange(float(TEAM_COUNT)))[:, None, None]
    parents = rng.integers(5, TEAM_COUNT, (ROVER_COUNT, PARENT_COUNT))
    parents[rng.random(parents.shape) >= 0.6] = 0  # Team 0 is selected many times.
    training.run.checkpoint["parents"][:] = parents

    iteration.play.run(generation)

    estimators = from_lanes(iteration.credit.inherited, TEAM_COUNT)
    assert (estimators == estimators[..., :1]).all()
    parent_teams = estimators[..., 0].astype(int)  # [team, rover]
    np.testing.assert_array_equal(np.sort(parent_teams.T), np.sort(np.tile(parents, 2)))
    parent_weights = initial_weights[parent_teams, np.arange(ROVER_COUNT)]
    return parent_weights, from_lanes(iteration.weights, TEAM_COUNT)


@pytest.mark.parametrize(
    "mutation, distribution", [("scaled", "norm"), ("gaussian", "norm"), ("cauchy", "cauchy")]
)
def test_half_of_the_policies_are_mutated_with_the_specified_distribution(mutation, distribution):
    parent_weights, child_weights = generate_offspring(
        mutation=mutation, mutation_rate=0.25, mutation_scale=0.2
    )
    is_weight_mutated = parent_weights != child_weights
    is_policy_mutated = is_weight_mutated.any(2)
    assert (is_policy_mutated.sum(0) == PARENT_COUNT).all()
    trial_count = is_weight_mutated[is_policy_mutated].size
    assert stats.binomtest(int(is_weight_mutated.sum()), trial_count, 0.25).pvalue > 1e-3
    assert stats.chisquare(is_weight_mutated.sum((0, 1))).pvalue > 1e-3
    team_masks = {tuple(mask) for mask in is_policy_mutated.T}
    assert len(team_masks) == ROVER_COUNT, "each rover's population must be shuffled independently"
    perturbations = (child_weights - parent_weights)[is_weight_mutated]
    if mutation == "scaled":
        perturbations /= parent_weights[is_weight_mutated]
    assert stats.kstest(perturbations / 0.2, distribution).pvalue > 1e-3


@pytest.mark.parametrize("mutation_rate", [0, 1])
def test_mutation_rates_0_and_1_change_none_and_all_of_a_childs_weights(mutation_rate):
    parent_weights, child_weights = generate_offspring(
        mutation="gaussian", mutation_rate=mutation_rate, mutation_scale=10
    )
    assert (parent_weights != child_weights).mean() == mutation_rate / 2


def test_mutation_scale_decays_linearly():
    parent_weights, child_weights = generate_offspring(
        generation=750, mutation="gaussian", mutation_scale=2, mutation_decay=0.8, generations=1000
    )
    perturbations = (child_weights - parent_weights)[parent_weights != child_weights]
    assert perturbations.std() == pytest.approx(2 * (1 - 0.8 * 0.75), rel=0.05)
