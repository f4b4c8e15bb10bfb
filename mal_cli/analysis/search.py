"""Batch Bayesian optimisation of one method's settings, on a schedule common to all methods."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..results.trace import Array
from .candidates import Candidate, SearchSpace
from .surrogate import Observation, Surrogate

_MODEL_ROUND_COUNT = 6  # rounds in which the surrogate model proposes the candidates
_TARGET_RUN_COUNT = 750  # divided among the candidates, within _REPLICATE_LIMITS for each
_REPLICATE_LIMITS = 5, 16
_EXPLORATION_WEIGHT = 3.0  # posterior standard deviations in the upper confidence bound
_GLOBAL_PROPOSAL_COUNT = 200  # uniform proposals per round; there are twice as many local ones
_PARENT_COUNT = 4  # local proposals are perturbations of this many best candidates
_STEP_SIZE_LIMITS = 0.05, 0.3  # of a perturbation's standard deviation, in unit coordinates
_BLOCK_SIZE = 4  # candidates that share their replicates
# The L1 and L2 weights of the distance from the starting point, in standard errors.
_PENALTY_WEIGHTS = 4.0, 16.0
_MAX_OBSERVATIONS = 400  # the cost of fitting the model is cubic in their number
_IMPORTANCE_SAMPLE_SIZE = 512


class RoundPlan(NamedTuple):
    new_count: int  # candidates that run for the first time
    repeated_count: int  # best candidates so far, which run again
    replicate_count: int  # per candidate
    is_final: bool = False


def plan_rounds(trial_count: int) -> list[RoundPlan]:
    """Return the schedule of rounds for `trial_count` candidates.

    A quarter are the initial design, and the surrogate model proposes the rest. Many candidates
    with few runs each inform the model better than few with many. The final round runs the
    model's optimum and the two best candidates so far.
    """
    initial_count = max(math.ceil(trial_count / 4), min(trial_count, 4))
    final_count = int(trial_count > initial_count)
    replicate_count = int(np.clip(_TARGET_RUN_COUNT // trial_count, *_REPLICATE_LIMITS))
    rounds = [RoundPlan(initial_count, 0, replicate_count)]
    for batch in np.array_split(
        range(trial_count - initial_count - final_count), _MODEL_ROUND_COUNT
    ):
        if len(batch):
            # A small batch also repeats the best candidate: the score of a candidate that is
            # alone in its block is confounded with the block effect.
            rounds.append(RoundPlan(len(batch), int(len(batch) < 4), replicate_count))
    rounds.append(RoundPlan(final_count, 2, _REPLICATE_LIMITS[1], is_final=True))
    return rounds


def estimate_importance(features: dict[str, Array], scores: Array) -> dict[str, float | None]:
    """Return each setting's drop-column importance, or None if `scores` are constant.

    This is the decrease in R² of a least-squares fit to the ranks of `scores` when the setting's
    columns are removed.

    Args:
        features: The regressors of each setting, [point, column], by name.
        scores: The response, [point].
    """
    ranks = rankdata(scores)

    def compute_squared_error(dropped_name: str = "") -> float:
        columns = [column for name, column in features.items() if name != dropped_name]
        design_matrix = np.column_stack([np.ones(len(ranks)), *columns])
        coefficients = np.linalg.lstsq(design_matrix, ranks)[0]
        return float(((design_matrix @ coefficients - ranks) ** 2).sum())

    full_model_error = compute_squared_error()
    total_squares = float(ranks.var()) * len(ranks)
    if not total_squares:
        return dict.fromkeys(features)
    return {
        name: round(max(compute_squared_error(name) - full_model_error, 0) / total_squares, 3)
        for name in features
    }


class Search:
    """The optimiser of one search space. Call `ask` and then `tell` once for each round.

    Candidates are identified by their index in `candidates`.
    """

    def __init__(self, space: SearchSpace, seed: int, is_error_metric: bool) -> None:
        """Start a search of `space`. With `is_error_metric`, each score is a negated error."""
        self.space = space
        self.candidates: list[Candidate] = []  # index 0 is the starting point
        self.errors: dict[int, Exception] = {}  # by the index of each failed candidate
        self.run_count = 0
        self._seed = seed
        self._is_error_metric = is_error_metric
        self._unscored_indices: set[int] = set()  # candidates that failed or had a missing score
        self._observations: list[Observation] = []
        self._model: Surrogate | None = None

    def _compute_penalties(self, model: Surrogate, features: Array) -> Array:
        """Return an elastic-net penalty on the distance from the start to each row of `features`.

        Runs are too noisy to resolve small effects, so without the penalty such settings would
        drift at random from a preset's good values. It applies to proposals as well as to the
        final ranking, so that runs are allocated to the region of the selected candidate.
        """
        l1_weight, l2_weight = _PENALTY_WEIGHTS
        distances = np.abs(features - self.space.encode_point(self.space.start.unit_point))
        return model.standard_error * (l1_weight * distances + l2_weight * distances**2).sum(1)

    def _predict_scores(self, unit_points: Iterable[Array]) -> Array:
        """Return the posterior mean minus the penalty at each of `unit_points`."""
        features = np.array([self.space.encode_point(unit_point) for unit_point in unit_points])
        if not self._model or not len(features):
            return np.zeros(len(features))
        return self._model.predict_scores(features) - self._compute_penalties(self._model, features)

    def rank_candidates(self) -> list[int]:
        """Return the indices of the candidates that have not failed, best predicted score first.

        Candidates with a missing score come last. The sort is stable.
        """
        scores = self._predict_scores(candidate.unit_point for candidate in self.candidates)
        indices = [index for index in range(len(scores)) if index not in self.errors]
        return sorted(indices, key=lambda index: (index in self._unscored_indices, -scores[index]))

    def ask(self, round_index: int, round_plan: RoundPlan) -> list[list[int]]:
        """Return the blocks of candidate indices for round `round_index`, sized by `round_plan`.

        If the space has too few new candidates, more of the best ones are repeated.

        The candidates of a block share their replicates (a randomised block design), which
        cancels the replicates' difficulty. The optimum also varies between replicates, so every
        block has new ones.
        """
        if not self.space.ranges:
            self.candidates = [self.space.start]
            return []
        new_count = round_plan.new_count
        ranked_indices = self.rank_candidates()
        if round_index == 0:
            proposals = self.space.sample_unit_points(new_count)
        else:
            proposals = self._propose_unit_points(ranked_indices, round_index, round_plan)
        first_new_index = len(self.candidates)
        new_candidates = self.space.build_new_candidates(proposals, self.candidates)
        self.candidates += islice(new_candidates, new_count)
        new_indices = list(range(first_new_index, len(self.candidates)))
        repeated_count = round_plan.repeated_count + new_count - len(new_indices)
        indices = ranked_indices[:repeated_count] + new_indices
        block_count = max(len(indices) // _BLOCK_SIZE, 1)
        return [indices[block_index::block_count] for block_index in range(block_count)]

    def _propose_unit_points(
        self, ranked_indices: list[int], round_index: int, round_plan: RoundPlan
    ) -> Iterator[Array]:
        """Yield uniform points and perturbations of the best candidates, by acquisition value.

        A random subset of each point's coordinates is NaN, which selects the starting value.
        """
        rng = np.random.default_rng([self._seed, round_index])
        global_count = max(_GLOBAL_PROPOSAL_COUNT, round_plan.new_count)
        if round_plan.is_final:
            global_count *= 8
        local_count = 2 * global_count

        parents = np.array(
            [self.candidates[index].unit_point for index in ranked_indices[:_PARENT_COUNT]]
        )
        local_points = parents[rng.integers(len(parents), size=local_count)]
        step_sizes = rng.uniform(*_STEP_SIZE_LIMITS, (local_count, 1))
        local_points += step_sizes * rng.normal(size=local_points.shape)
        # Reflect at 0 and 1: clipping alone would concentrate proposals on the boundary.
        local_points = (1 - np.abs(1 - np.abs(local_points))).clip(0, 1)
        global_points = rng.random((global_count, parents.shape[1]))
        proposals = np.vstack([global_points, local_points])
        is_unchanged = rng.random(proposals.shape) < rng.random((len(proposals), 1))
        unit_points = np.where(is_unchanged, self.space.start.unit_point, proposals)

        order: Iterable[int]
        if round_plan.is_final or not self._model:
            order = np.argsort(-self._predict_scores(unit_points), kind="stable").tolist()
        else:
            features = np.array([self.space.encode_point(unit_point) for unit_point in unit_points])
            penalties = self._compute_penalties(self._model, features)
            order = self._model.rank_proposals(features, _EXPLORATION_WEIGHT, penalties)
        for index in order:
            yield np.where(is_unchanged[index], np.nan, proposals[index])

    def tell(self, blocks: list[dict[int, Array | Exception]], replicate_count: int) -> None:
        """Record the results of a round and refit the model.

        Args:
            blocks: For each block, by candidate index, the scores, [replicate], where higher is
                better, or the exception that the candidate's runs raised.
            replicate_count: The number of replicates in each block.
        """
        for results in blocks:
            self._add_block(results, replicate_count)
        if self._observations:
            best_first = sorted(
                self._observations, key=lambda observation: -observation.scores.mean()
            )
            self._model = Surrogate(best_first[:_MAX_OBSERVATIONS], self._is_error_metric)

    def _add_block(self, results: dict[int, Array | Exception], replicate_count: int) -> None:
        """Add the `results` of one block to the observations.

        A replicate on which no candidate has a score is dropped. A candidate that failed, or that
        has any other missing score, is imputed the block's minimum on every replicate and is
        ranked last.
        """
        self.run_count += replicate_count * len(results)
        scores = np.full((len(results), replicate_count), np.nan)
        for row, (index, result) in zip(scores, results.items(), strict=True):
            if isinstance(result, Exception):
                self.errors[index] = result
            else:
                row[:] = np.where(np.isfinite(result), result, np.nan)
        scores = scores[:, ~np.isnan(scores).all(0)]
        if not scores.size:
            return
        is_unscored = np.isnan(scores).any(1)
        scores[is_unscored] = np.nanmin(scores, 0)
        self._unscored_indices.update(np.array(list(results))[is_unscored].tolist())
        block_id = len(self._observations)
        self._observations += [
            Observation(self.space.encode_point(self.candidates[index].unit_point), block_id, row)
            for index, row in zip(results, scores, strict=True)
        ]

    def compute_importance(self) -> dict[str, float | None]:
        """Return each setting's importance in an additive quadratic fit to the model's predictions.

        All values are None if there are too few candidates.
        """
        ranges = self.space.ranges
        if not self._model or len(self.candidates) < 2 * len(ranges) + 3:
            return dict.fromkeys(ranges)
        unit_points = np.random.default_rng(0).random((_IMPORTANCE_SAMPLE_SIZE, len(ranges)))
        features = {
            name: np.array(list(map(ranges[name].encode_coordinate, unit_coordinates)))
            for name, unit_coordinates in zip(ranges, unit_points.T, strict=True)
        }
        scores = self._model.predict_scores(np.hstack(list(features.values())))
        quadratic_features = {
            name: np.hstack([columns, columns**2]) for name, columns in features.items()
        }
        return estimate_importance(quadratic_features, scores)
