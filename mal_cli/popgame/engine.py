"""The engine that creates, advances and finalises runs of the population game."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from mal_kernels.runtime.lanes import Array
from mal_kernels.runtime.sampling import create_streams

from ..config.source import Source
from ..engine import Deadline, Engine, RunState
from .game_run import GameRun, GameWorkspace, store_group_state
from .kernel_inputs import create_run_streams
from .layout import RESULT_NAMES, get_layout
from .learners.epsilon_greedy import EpsilonGreedy
from .learners.user_callback import load_learner
from .probe import probe_learner
from .settings import GameSettings
from .state_buffer import StateBuffer

# The deadline is checked between calls, so these bound the work in one call.
_VALUE_UPDATES_PER_CALL = 10**7
_MAX_USER_LEARNER_STEPS_PER_CALL = 500

# Short runs are batched on one `StateBuffer` per method, within these limits.
_MAX_CALLS_PER_BATCHED_RUN = 5
_MIN_BATCHED_RUN_COUNT = 8  # per method, to amortise building the buffer
_MAX_BATCHED_BYTES = 2**23  # for one run of every method


class GameEngine(Engine):
    settings: GameSettings

    def __init__(self, settings: GameSettings) -> None:
        super().__init__(settings, get_layout(settings))
        self._batch_runs_by_method: dict[Any, tuple[StateBuffer, GameRun]] = {}

    def check_inputs(self) -> None:
        for function in self.settings.list_functions():
            load_learner(function)

    def probe_function(self, function: Source) -> Iterator[list[Array]]:
        return probe_learner(self.settings, function)

    @cached_property
    def _workspace(self) -> GameWorkspace:
        return GameWorkspace(self.settings)

    def estimate_run_bytes(self) -> tuple[int, int]:
        return self._max_run_bytes

    @cached_property
    def _max_run_bytes(self) -> tuple[int, int]:
        """The sizes of a run's state and of its working arrays, each maximised over methods."""
        settings = self.settings
        byte_counts = [  # [method, group, (state, working arrays)]
            [
                settings.create_learner(learner).estimate_bytes(agent_count, settings.choice_count)
                for agent_count, learner, _ in settings.resolve_groups(method)
            ]
            for method in settings.methods
        ]
        state_bytes, working_bytes = np.sum(byte_counts, axis=1).max(axis=0).tolist()
        return state_bytes, working_bytes

    @cached_property
    def _steps_per_call(self) -> int:
        updates_per_step = (self.settings.agents + 50) * self.settings.choice_count
        return max(_VALUE_UPDATES_PER_CALL // updates_per_step, 1)

    @cached_property
    def _proportional_counts(self) -> Array:
        """[choice]: integer agent counts in proportion to the initial capacities."""
        cumulative_capacities = np.cumsum([0, *self.settings.capacities])
        cumulative_fractions = cumulative_capacities / cumulative_capacities[-1]
        return np.diff(np.rint(cumulative_fractions * self.settings.agents))

    def _create_metric_state(self) -> RunState:
        """Return a run state with zeroed metric accumulators and the initial `best_counts`."""
        state = self.make_blank_state()
        state["sums"] = np.zeros(len(RESULT_NAMES))
        state["interval_sums"] = np.zeros(len(RESULT_NAMES))
        state["best_counts"] = self._proportional_counts.copy()
        return state

    def _seed_streams(self, state: RunState, replicate: int) -> None:
        """Seed the drift stream and each group's stream in `state` for run `replicate`."""
        group_rngs = state["rng"].reshape(-1, 4)
        group_rngs[0], state["drift_rng"][:] = create_run_streams(self.settings, replicate)
        if len(group_rngs) > 1:
            seed = np.random.SeedSequence(self.settings.seed, spawn_key=(replicate,))
            child_seeds = seed.spawn(len(group_rngs) - 1)
            group_rngs[1:] = np.vstack([create_streams(child_seed) for child_seed in child_seeds])

    def start_run(self, method: Any, replicate: int) -> RunState:
        settings = self.settings
        state = self._create_metric_state()
        state["capacity_now"] = np.array(settings.capacities)
        state["drift_rng"], state["rng"] = np.zeros((2, 4), np.uint64)
        if settings.find_nonstandard_option(method):
            self._add_group_states(state, method)
        else:
            paper_learner = EpsilonGreedy.from_settings(settings)
            state |= paper_learner.create_paper_state(settings.agents, settings.choice_count)
        self._seed_streams(state, replicate)
        return state

    def _add_group_states(self, state: RunState, method: Any) -> None:
        """Add to `state` the per-group arrays that the general kernel needs for `method`."""
        settings = self.settings
        groups = settings.resolve_groups(method)
        state["rng"] = np.zeros((len(groups), 4), np.uint64)
        # Played, greedy.
        state["counts"] = np.zeros((2, len(groups), settings.choice_count), np.int64)
        # Payoffs are summed per group only under `--groups`.
        measured_group_count = len(groups) if settings.groups else 0
        state["paid"] = np.zeros(measured_group_count)
        state["interval_paid"] = np.zeros((len(state["reward"]), measured_group_count))
        for group_index, group in enumerate(groups):
            learner = settings.create_learner(group.learner)
            group_state = learner.create_state(group.agent_count, settings.choice_count)
            store_group_state(group_state, group_index, state)

    def is_valid_checkpoint(self, method: Any, checkpoint: RunState) -> bool:
        expected = self.start_run(method, 0)
        return all(
            name in checkpoint
            and (checkpoint[name].shape, checkpoint[name].dtype) == (array.shape, array.dtype)
            for name, array in expected.items()
            if name not in (*self.variables, "done")
        )

    def _update_means(self, state: RunState, completed_steps: int) -> None:
        """Convert the sums over `completed_steps` in `state`, one run or a stack, to means."""
        settings = self.settings
        measured_steps = completed_steps - settings.burn_in
        if measured_steps > 0:
            for result_index, name in enumerate(RESULT_NAMES):
                state[name][...] = state["sums"][..., result_index] / measured_steps
        if not settings.groups:
            return
        group_sizes = np.array(settings.group_sizes)
        interval_starts = np.arange(0, completed_steps, settings.record_every)
        interval_lengths = np.minimum(settings.steps - interval_starts, settings.record_every)
        completed_rows = np.flatnonzero(interval_starts + interval_lengths <= completed_steps)
        agent_steps = np.outer(interval_lengths[completed_rows], group_sizes)
        interval_means = state["interval_paid"][..., completed_rows, :] / agent_steps
        state["interval_group_payoff"][..., completed_rows, :] = interval_means
        if measured_steps > 0:
            state["group_payoff"][...] = state["paid"] / (group_sizes * float(measured_steps))

    def _play_until_deadline(
        self, run: GameRun, state: RunState, deadline: Deadline, steps_per_call: int
    ) -> None:
        if state["done"] == 0:
            run.sample_initial_choices()
        for start_step, stop_step in deadline.split_iterations(
            state, self.settings.steps, steps_per_call
        ):
            run.play_steps(start_step, stop_step)
            state["done"][...] = stop_step

    def advance_run(self, method: Any, replicate: int, state: RunState, deadline: Deadline) -> None:
        steps_per_call = self._steps_per_call
        if self.settings.list_method_functions(method):
            steps_per_call = min(steps_per_call, _MAX_USER_LEARNER_STEPS_PER_CALL)
        with closing(GameRun(self._workspace, method, state)) as run:
            self._play_until_deadline(run, state, deadline, steps_per_call)
        self._update_means(state, int(state["done"]))

    @cached_property
    def _can_batch_runs(self) -> bool:
        settings = self.settings
        byte_count = sum(self.estimate_run_bytes()) + sum(
            array.nbytes for array in self._blank_state.values()
        )
        return (
            settings.steps <= _MAX_CALLS_PER_BATCHED_RUN * self._steps_per_call
            and settings.runs >= _MIN_BATCHED_RUN_COUNT
            and byte_count * len(settings.methods) <= _MAX_BATCHED_BYTES
        )

    def complete_short_runs(
        self, method: Any, replicates: Sequence[int], deadline: Deadline
    ) -> RunState | None:
        """Play the short runs `replicates` of `method` on one set of stages, until `deadline`.

        Binding the stages costs as much as thousands of steps, so it is done once per method.
        """
        if method not in self._batch_runs_by_method:
            if not self._can_batch_runs or self.settings.list_method_functions(method):
                return None
            result_names = {*self.variables, "done", "sums", "paid", "interval_paid"}
            buffer = StateBuffer(self.start_run(method, 0), result_names)
            run = GameRun(self._workspace, method, dict(buffer.state))
            self._batch_runs_by_method[method] = buffer, run
        buffer, run = self._batch_runs_by_method[method]
        result_buffers = np.empty((len(replicates), *buffer.result_buffer.shape))
        finished_count = 0
        for replicate in replicates:
            buffer.reset()
            self._seed_streams(buffer.state, replicate)
            self._play_until_deadline(run, buffer.state, deadline, self._steps_per_call)
            if buffer.state["done"] == self.settings.steps:
                result_buffers[finished_count] = buffer.result_buffer
                finished_count += 1
            if deadline.is_expired():
                break
        if not finished_count:
            return None
        results = buffer.view_results(result_buffers[:finished_count])
        self._update_means(results, self.settings.steps)
        return results
