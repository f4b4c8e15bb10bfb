"""The training log: each iteration's loss, its champion, and the champion's test scores.

Test scores never affect training, so the champions of `LANES` iterations are tested at once, one
in each lane. The test stages' second counter is champion block × `test_count` + test episode.
"""

from math import isfinite, nan
from typing import NamedTuple

from ..runtime.lanes import Array, lanes, split_team_index
from ..runtime.stages import stage
from ..runtime.vector import LANES, splat, where
from .trajectories import Trajectories


class TrainingLog(NamedTuple):
    """The results of consecutive iterations. Each iteration has one entry."""

    champions: Array  # [entry, policy, weight]: the team that represents the iteration
    losses: Array  # [entry]: the mean loss of the reward's models, or NaN if it has none
    nonfinite_counts: Array  # [entry]: the number of fitness values that were not finite
    score_sums: Array  # [block, lane]: each champion's score, summed over the test episodes
    last_g_sums: Array  # [block, lane]: the same sum of G at the last step


@stage
def log_losses(
    _: int, entry: int, team_count: int, fitness: Array, losses: Array, log: TrainingLog
) -> None:
    """Write the mean finite loss, and the count of `fitness` that is not finite, to `log`.

    `fitness` and `losses` are [block, agent, lane]. Only the first `team_count` teams count.
    """
    nonfinite_count, loss_sum, loss_count = 0, 0.0, 0
    for agent in range(fitness.shape[1]):
        for team in range(team_count):
            block, lane = split_team_index(team)
            nonfinite_count += not isfinite(lanes(fitness)[block, agent, lane])
            if isfinite(lanes(losses)[block, agent, lane]):
                loss_sum += lanes(losses)[block, agent, lane]
                loss_count += 1
    log.nonfinite_counts[entry] = nonfinite_count
    log.losses[entry] = loss_sum / loss_count if loss_count else nan


@stage
def load_champions(
    _: int, test_index: int, test_count: int, log: TrainingLog, weights: Array
) -> None:
    """Copy a block of the champions in `log` to `weights`, [1, policy, weight, lane].

    The block is `test_index // test_count`. It is copied only before its first test episode.
    """
    if test_index % test_count:
        return
    for lane in range(LANES):
        champion = log.champions[test_index // test_count * LANES + lane]
        for policy in range(len(champion)):
            for weight in range(champion.shape[1]):
                lanes(weights)[0, policy, weight, lane] = champion[policy, weight]


@stage
def log_test_scores(
    _: int, test_index: int, test_count: int, trajectories: Trajectories, log: TrainingLog
) -> None:
    """Add the scores of `trajectories`, one block of test episodes, to the sums in `log`.

    They are those of champion block `test_index // test_count`, whose first test resets its sums.
    """
    block = test_index // test_count
    score_sums, last_g_sums = lanes(log.score_sums), lanes(log.last_g_sums)
    step_scores, length = lanes(trajectories.step_scores)[0], lanes(trajectories.lengths)[0]
    last_g = splat(0)
    for step in range(len(step_scores)):
        last_g = where(step < length, step_scores[step], last_g)
    if test_index % test_count == 0:
        score_sums[block] = last_g_sums[block] = 0
    score_sums[block] += lanes(trajectories.scores)[0]
    last_g_sums[block] += last_g
