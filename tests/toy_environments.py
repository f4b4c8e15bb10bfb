"""A small environment of any size that implements the learning core's interfaces, with no domain.

At each step every agent observes a random cue, and should play the target action that follows from
it. Its contribution is 1 for the target, and less otherwise. G is a polynomial of the sum of the
contributions. If episodes can terminate, they end after the first step at which agent 0 contributes
less than ½, and all later observations are NaN.
"""

from contextlib import closing
from math import nan
from typing import NamedTuple

import numpy as np

from mal_cli.engine import Deadline
from mal_cli.learning.allocation import DEFAULT_ALLOCATOR, BlockArrays
from mal_cli.learning.environment import BatchedEnvironment, EnvironmentFactory
from mal_cli.learning.problem import LearningProblem
from mal_cli.learning.run import RunContext
from mal_cli.learning.scoring import Counterfactuals, Scorer
from mal_cli.learning.seeds import Purpose, derive_seed_sequence
from mal_cli.learning.spec import Discrete, EnvironmentSpec
from mal_cli.learning.training import MAX_LOG_LENGTH, Training
from mal_kernels.learning.trajectories import Trajectories, get_recorded_step
from mal_kernels.runtime.lanes import count_blocks, from_lanes, lanes
from mal_kernels.runtime.stages import stage
from mal_kernels.runtime.vector import LANES, maximum, splat, where

SEED = 7
IDLE_CONTRIBUTION = 0.25


class ToyTask(NamedTuple):
    spec: EnvironmentSpec
    coefficients: tuple[float, float, float] = 1.0, 0.0, 0.0  # of the sum, its square and its cube

    @property
    def is_discrete(self):
        return isinstance(self.spec.actions, Discrete)

    def compute_g(self, contribution_sum):
        """Return G for an array of `contribution_sum`."""
        return np.polyval([*self.coefficients[::-1], 0], contribution_sum)

    def draw_episode(self, purpose, index):
        """Return the cues and targets, [step + 1, agent, ...], of episode `index` of `purpose`."""
        spec, rng = self.spec, np.random.default_rng(derive_seed_sequence(SEED, 0, purpose, index))
        cues = rng.uniform(-1, 1, (spec.step_count + 1, spec.agent_count, spec.observation_size))
        if self.is_discrete:
            targets = np.floor((cues[..., :1] + 1) / 2 * spec.actions.count)
        else:
            targets = 0.8 * cues[..., :1] * (-1) ** np.arange(spec.actions.size)
        return cues.astype(np.float32), targets.astype(np.float32)


class EpisodeTable(NamedTuple):
    cues: np.ndarray  # [episode, step + 1, agent, feature]
    targets: np.ndarray  # [episode, step + 1, agent, component]
    current_index: np.ndarray  # [1]: the episode that all teams play

    @classmethod
    def allocate_for(cls, spec, episode_count, allocator=DEFAULT_ALLOCATOR):
        shape = episode_count, spec.step_count + 1, spec.agent_count
        return cls(
            allocator.allocate_array("float32", *shape, spec.observation_size),
            allocator.allocate_array("float32", *shape, spec.actions.size),
            allocator.allocate_array("int64", 1),
        )


@stage
def _select_episode(_, entry, table):
    table.current_index[0] = entry % len(table.cues)


@stage
def _reset_lengths(block, _, trajectories):
    lanes(trajectories.lengths)[block] = trajectories.step_scores.shape[1]


@stage
def _observe_cues(block, step, table, trajectories):
    observations = get_recorded_step(trajectories.observations, block, step)
    is_defined = step <= lanes(trajectories.lengths)[block]
    for agent in range(table.cues.shape[2]):
        for feature in range(table.cues.shape[3]):
            cue = table.cues[table.current_index[0], step, agent, feature]
            observations[agent, feature] = where(is_defined, splat(cue), nan)


@stage
def _apply_actions(block, step, table, trajectories, contributions, can_terminate):
    actions = get_recorded_step(trajectories.actions, block, step)
    length = lanes(trajectories.lengths)[block]
    for agent in range(len(actions)):
        contribution = splat(1)
        for component in range(table.targets.shape[3]):
            target = table.targets[table.current_index[0], step, agent, component]
            error = actions[agent, component] - target
            contribution -= error * error / table.targets.shape[3]
        lanes(contributions)[block, step, agent] = where(step < length, maximum(contribution, 0), 0)
    if can_terminate:
        new_length = where(lanes(contributions)[block, step, 0] < 0.5, step + 1, length)
        lanes(trajectories.lengths)[block] = where(step < length, new_length, length)


@stage
def _score_contributions(_, __, coefficients, step_weight, contributions, trajectories):
    for block in range(len(contributions)):
        score = splat(0)
        for step in range(contributions.shape[1]):
            total = splat(0)
            for agent in range(contributions.shape[2]):
                total += lanes(contributions)[block, step, agent]
            g = total * (coefficients[0] + total * (coefficients[1] + total * coefficients[2]))
            lanes(trajectories.step_scores)[block, step] = g
            score += g
        lanes(trajectories.scores)[block] = score * step_weight


class ToyCounterfactuals(Counterfactuals):
    def __init__(self, task, contributions, lengths):
        """`contributions` is [team, step, agent], and `lengths` is [team]."""
        self._task, self._contributions = task, contributions.astype(float)
        self._is_running = np.arange(task.spec.step_count) < lengths[:, None]
        self.agent_count = task.spec.agent_count

    def _score_sums(self, contribution_sums):
        g = self._task.compute_g(contribution_sums) * self._is_running
        return self._task.spec.step_weight * g.sum(1)

    def score_agents(self, agents):
        return self._score_sums(self._contributions[:, :, list(agents)].sum(2))

    def score_with_idle_agent(self, agent):
        return self._score_sums(np.delete(self._contributions, agent, 2).sum(2) + IDLE_CONTRIBUTION)


class ToyScorer(Scorer):
    _TEAMS_PER_RANGE = 7  # so that ranges and blocks have different boundaries

    def __init__(self, task, team_count, contributions, trajectories):
        self._task, self.team_count = task, team_count
        self._contributions, self._trajectories = contributions, trajectories
        self.step_scores, self.scores = trajectories.step_scores, trajectories.scores

    def bind_score(self):
        coefficients, step_weight = np.float32(self._task.coefficients), self._task.spec.step_weight
        return _score_contributions(
            coefficients, step_weight, self._contributions, self._trajectories
        )

    def iterate_counterfactuals(self):
        contributions = from_lanes(self._contributions, self.team_count)
        lengths = from_lanes(self._trajectories.lengths, self.team_count)
        for first in range(0, self.team_count, self._TEAMS_PER_RANGE):
            teams = slice(first, min(first + self._TEAMS_PER_RANGE, self.team_count))
            yield teams, ToyCounterfactuals(self._task, contributions[teams], lengths[teams])


class ToyBatch(BatchedEnvironment):
    def __init__(
        self,
        task,
        team_count,
        table=None,
        records_history=True,
        allocator=DEFAULT_ALLOCATOR,
        block_arrays=None,
    ):
        self.task, self.spec, self.allocator = task, task.spec, allocator
        self.team_count, self.block_count = team_count, count_blocks(team_count)
        self.table = table or EpisodeTable.allocate_for(task.spec, 1, allocator)
        self._records_history = records_history
        self._block_arrays = block_arrays or BlockArrays(allocator, self.block_count)
        spec, get_array = task.spec, self._block_arrays.get_array
        self.contributions = get_array("contributions", spec.step_count, spec.agent_count)
        self.trajectories = Trajectories(
            observations=self._allocate_history("observations", spec.observation_size),
            actions=self._allocate_history("actions", spec.actions.size),
            step_scores=get_array("step_scores", spec.step_count),
            scores=get_array("scores"),
            lengths=get_array("lengths"),
        )
        self.scorer = ToyScorer(task, team_count, self.contributions, self.trajectories)

    def _allocate_history(self, name, size):
        spec = self.spec
        if self._records_history:
            return self._block_arrays.get_array(name, spec.step_count + 1, spec.agent_count, size)
        return self.allocator.allocate_lanes(1, 1, spec.agent_count, size)

    def bind_reset(self):
        return _reset_lengths(self.trajectories)

    def bind_observe(self):
        return _observe_cues(self.table, self.trajectories)

    def bind_step(self):
        arrays = self.table, self.trajectories, self.contributions
        return _apply_actions(*arrays, self.spec.can_terminate)

    def select_blocks(self, blocks):
        return ToyBatch(
            self.task,
            min(blocks.stop * LANES, self.team_count) - blocks.start * LANES,
            self.table,
            self._records_history,
            self.allocator,
            self._block_arrays.select_blocks(blocks),
        )


class ToyFactory(EnvironmentFactory):
    """Each iteration has a new episode. `step_nanoseconds` controls batching and threading."""

    test_count = 5
    is_splittable = True

    def __init__(self, task, step_nanoseconds=10.0):
        self.task, self.spec, self._step_nanoseconds = task, task.spec, step_nanoseconds

    def make_training_batch(self, run, team_count, records_history):
        self._training_table = EpisodeTable.allocate_for(self.spec, MAX_LOG_LENGTH, run.allocator)
        table = self._training_table
        batch = ToyBatch(self.task, team_count, table, records_history, run.allocator)
        return batch, [_select_episode(table)]

    def make_test_batch(self, run, team_count):
        table = EpisodeTable.allocate_for(self.spec, self.test_count, run.allocator)
        episodes = [self.task.draw_episode(Purpose.TEST, index) for index in range(self.test_count)]
        run.allocator.fill_array(table.cues, lambda: [cues for cues, _ in episodes])
        run.allocator.fill_array(table.targets, lambda: [targets for _, targets in episodes])
        batch = ToyBatch(self.task, team_count, table, False, run.allocator)
        return batch, [_select_episode(table)]

    def prepare_iterations(self, first_iteration, count):
        table = self._training_table
        for entry in range(count):
            episode = self.task.draw_episode(Purpose.TRAINING, first_iteration + entry)
            table.cues[entry], table.targets[entry] = episode

    def estimate_step_nanoseconds(self):
        return self._step_nanoseconds


def make_run(population_size=11, iteration_count=1, **fields):
    """Return a `RunContext`. By default its 22 teams don't fill their last block."""
    return RunContext(SEED, 0, iteration_count, population_size, **fields)


def make_blank_checkpoint(problem: LearningProblem, iteration_count):
    """Return the arrays that `Training` requires for a new run of `iteration_count` iterations."""
    champion_shape = problem.factory.spec.agent_count, problem.team_shape[1]
    return {
        "done": np.array(0),
        "nonfinite": np.array(0),
        "best_score": np.array(-np.inf),
        **{name: np.zeros(iteration_count, np.float32) for name in ("score", "last_g", "loss")},
        **{name: np.zeros(champion_shape, np.float32) for name in ("champion", "best_champion")},
    }


def train_slice(problem, trainer, checkpoint, deadline=None, **run_fields):
    """Continue a copy of `checkpoint` until `deadline`, or else to the end, and return the copy."""
    checkpoint = {name: array.copy() for name, array in checkpoint.items()}
    run = make_run(iteration_count=len(checkpoint["score"]), checkpoint=checkpoint, **run_fields)
    with closing(Training(run, problem, trainer)) as training:
        training.run_until(deadline or Deadline())
    return checkpoint


def train(problem, trainer, iteration_count, **run_fields):
    """Return the checkpoint of a complete run of `iteration_count` iterations."""
    checkpoint = make_blank_checkpoint(problem, iteration_count)
    return train_slice(problem, trainer, checkpoint, **run_fields)


def compile_numpy_policy(policy, spec):
    """Return the function that `policy.generate_numpy_source(spec)` defines."""
    namespace = {"np": np}
    exec(policy.generate_numpy_source(spec), namespace)
    return namespace["policy"]
