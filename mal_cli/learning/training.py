"""The training loop: a trainer's iterations, the tests of their champions, and the results."""

import numpy as np

from mal_kernels.learning.log import TrainingLog, load_champions, log_test_scores
from mal_kernels.runtime.lanes import count_blocks, from_lanes
from mal_kernels.runtime.stages import Loop
from mal_kernels.runtime.vector import LANES

from ..engine import Deadline
from .optimisers.base import Trainer
from .problem import LearningProblem
from .run import RunContext

MAX_LOG_LENGTH = 256  # iterations
_CALL_SECONDS = 0.1  # the target time in compiled code between checks of the deadline


class Training:
    """One run, bound to its arrays for one time slice. Close it afterwards.

    The results go to these arrays of `run.checkpoint`, which the caller provides:

    - `done`, `nonfinite` and `best_score`, 0-dimensional, which start at 0, 0 and −inf;
    - `score`, `last_g` and `loss`, [iteration];
    - `champion` and `best_champion`, [agent, weight].
    """

    def __init__(self, run: RunContext, problem: LearningProblem, trainer: Trainer) -> None:
        self.run, self._factory = run, problem.factory
        seconds = problem.estimate_iteration_seconds(run.team_count)
        self._iterations_per_call = max(int(_CALL_SECONDS / seconds), 1)
        # The logged champions are tested together, so they should fill whole blocks.
        filled_length = max(self._iterations_per_call // LANES, 1) * LANES
        self.log_length = min(filled_length, MAX_LOG_LENGTH, run.iteration_count)
        self.log = self._allocate_log(problem.team_shape)
        self.iteration = trainer.bind_iteration(run, problem, self.log)
        self._iteration_loop = Loop(self.iteration.play, self.iteration.learn)
        self._test_loop = self._bind_test(problem)

    def _allocate_log(self, team_shape: tuple[int, int]) -> TrainingLog:
        allocator, block_count = self.run.allocator, count_blocks(self.log_length)
        return TrainingLog(
            champions=allocator.allocate_array("float32", block_count * LANES, *team_shape),
            losses=allocator.allocate_array("float64", self.log_length),
            nonfinite_counts=allocator.allocate_array("int64", self.log_length),
            score_sums=allocator.allocate_lanes(block_count),
            last_g_sums=allocator.allocate_lanes(block_count),
        )

    def _bind_test(self, problem: LearningProblem) -> Loop:
        """Return the loop that scores one block of logged champions on one test episode."""
        environment, sample_steps = self._factory.make_test_batch(self.run, LANES)
        weights = self.run.allocator.allocate_lanes(1, *problem.team_shape)
        return Loop(
            load_champions(self._factory.test_count, self.log, weights),
            *sample_steps,
            environment.bind_rollout(problem.policy.bind_act(environment, weights)),
            environment.scorer.bind_score(),
            log_test_scores(self._factory.test_count, environment.trajectories, self.log),
        )

    def run_until(self, deadline: Deadline) -> None:
        """Train until the run is complete or `deadline` expires, but for at least one iteration."""
        run, done = self.run, self.run.checkpoint["done"]
        while not run.is_last_iteration and (first := int(done)) < run.iteration_count:
            max_count = min(self.log_length, run.iteration_count - first)
            self._factory.prepare_iterations(first, max_count)
            count = self._run_iterations(first, max_count, deadline)
            self._test_loop.run(0, 0, count_blocks(count) * self._factory.test_count)
            self._store_results(first, count)
            done[...] = first + count

    def _run_iterations(self, first: int, max_count: int, deadline: Deadline) -> int:
        """Run up to `max_count` iterations from `first`, logged from entry 0. Return how many."""
        run, loop, count = self.run, self._iteration_loop, 0
        while count < max_count and not run.is_last_iteration:
            if loop.is_compiled:
                stop = min(count + self._iterations_per_call, max_count)
                loop.run(first, count, stop)
                run.is_last_iteration = deadline.is_expired()
            else:  # steps in Python must know in advance that a checkpoint follows
                stop = count + 1
                run.is_last_iteration = deadline.is_expired() or first + stop == run.iteration_count
                loop.run(first, count, stop)
            count = stop
        return count

    def _store_results(self, first: int, count: int) -> None:
        log, results = self.log, self.run.checkpoint
        iterations, test_count = slice(first, first + count), np.float32(self._factory.test_count)
        results["score"][iterations] = scores = from_lanes(log.score_sums, count) / test_count
        results["last_g"][iterations] = from_lanes(log.last_g_sums, count) / test_count
        with np.errstate(over="ignore"):
            results["loss"][iterations] = log.losses[:count]
        results["nonfinite"] += log.nonfinite_counts[:count].sum()
        results["champion"][:] = log.champions[count - 1]
        best_entry = int(np.where(np.isnan(scores), -np.inf, scores).argmax())
        if scores[best_entry] > results["best_score"]:
            results["best_score"][...] = scores[best_entry]
            results["best_champion"][:] = log.champions[best_entry]

    def close(self) -> None:
        """End the time slice: stop any threads, and complete the checkpoint."""
        self.run.exit_stack.close()
