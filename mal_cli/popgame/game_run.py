"""Binding the game's and the learners' stages to the state of one run."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, cast

import numpy as np

from mal_kernels.popgame.game import (
    STATIC_CHOICE_COUNT,
    ChoiceCounts,
    GroupTotals,
    StaticStepConfig,
    StepState,
    measure_block,
    play_step,
)
from mal_kernels.popgame.learners.epsilon_greedy import FusedKernelConfig
from mal_kernels.runtime.specialisation import get_static_size, specialise_record
from mal_kernels.runtime.stages import Loop, Stage, Step, fuse_stages

from ..engine import RunState
from .kernel_inputs import create_feedback, create_game, create_step_state
from .learners.epsilon_greedy import EpsilonGreedy, EpsilonGreedyWorkspace
from .learners.learner import AgentGroup
from .metric_buffers import bind_metric_arrays, create_step_log
from .settings import GameSettings


class GameWorkspace:
    """Buffers that an engine's runs reuse. No run depends on their previous contents."""

    def __init__(self, settings: GameSettings) -> None:
        self.settings = settings
        self.game = create_game(settings)
        self.step_log = create_step_log(settings.choice_count)
        self.step_state = create_step_state(np.array(settings.capacities))

    @cached_property
    def learner_workspace(self) -> EpsilonGreedyWorkspace:
        return EpsilonGreedy.create_workspace(self.settings.agents, self.settings.choice_count)

    @cached_property
    def paper_kernel_config(self) -> FusedKernelConfig:
        """The compile-time constants of the kernel for the paper's game."""
        settings = self.settings
        config = FusedKernelConfig(
            static_choice_count=get_static_size(settings.choice_count, STATIC_CHOICE_COUNT),
            is_linear=settings.payoff == "linear",
            is_noisy=settings.noise > 0,
            is_large=self.learner_workspace.buckets.is_large,
            noise_std=float(settings.noise),
        )
        return specialise_record(config)

    def invalidate_optimum_cache(self) -> None:
        """Discard the capacities for which the maximum G was last computed."""
        self.step_log.cached_capacities[:] = 0


def store_group_state(group_state: RunState, group_index: int, run_state: RunState) -> None:
    """Add the arrays of `group_state` to `run_state`, under a prefix for `group_index`."""
    run_state.update({f"group{group_index}.{name}": array for name, array in group_state.items()})


def _pop_group_state(group_index: int, run_state: RunState) -> RunState:
    prefix = f"group{group_index}."
    keys = [key for key in run_state if key.startswith(prefix)]
    return {key.removeprefix(prefix): run_state.pop(key) for key in keys}


class GameRun:
    """One run of `method`, bound to `state`. `state` is incomplete until `close` is called."""

    _choose_initial: Callable[[], None]
    play_steps: Callable[[int, int], None]  # plays the steps in range(start_step, stop_step)

    def __init__(self, workspace: GameWorkspace, method: Any, state: RunState) -> None:
        self._workspace = workspace
        self._state = state
        settings = workspace.settings
        workspace.invalidate_optimum_cache()
        step_state = StepState(state["capacity_now"], *workspace.step_state[1:])
        metric_arrays = bind_metric_arrays(settings, state)
        metric_stage = measure_block(workspace.game, metric_arrays, workspace.step_log)
        # If binding fails, the callbacks that are already registered restore `state`.
        with ExitStack() as self._exit_stack:
            if settings.find_nonstandard_option(method):
                self._bind_general_game(method, step_state, metric_stage)
            else:
                self._bind_paper_game(method, step_state, metric_stage)
            self._exit_stack = self._exit_stack.pop_all()

    def _bind_paper_game(self, method: Any, step_state: StepState, metric_stage: Stage) -> None:
        """Bind the single kernel that plays the game and updates ε-greedy agents."""
        workspace, state, settings = self._workspace, self._state, self._workspace.settings
        game_arguments = (
            workspace.paper_kernel_config,
            state["rng"],
            state["drift_rng"],
            workspace.game,
            step_state,
            workspace.step_log,
            metric_stage,
        )
        epsilon = settings.get_method_values(method)["epsilon"]
        self._choose_initial, self.play_steps = EpsilonGreedy.from_settings(
            settings
        ).bind_paper_game(
            epsilon, state, workspace.learner_workspace, game_arguments, self._exit_stack
        )

    def _bind_general_game(self, method: Any, step_state: StepState, metric_stage: Stage) -> None:
        """Bind a loop over the game's stage and one learner stage per group."""
        workspace, state, settings = self._workspace, self._state, self._workspace.settings
        played_counts, greedy_counts = state["counts"]
        feedback = create_feedback(settings)
        loop_length, last_step = np.zeros((2, 1), np.int64)
        learners, learner_stages = [], []
        for group_index, group_spec in enumerate(settings.resolve_groups(method)):
            learner = settings.create_learner(group_spec.learner)
            group_state = _pop_group_state(group_index, state)
            self._exit_stack.callback(store_group_state, group_state, group_index, state)
            group = AgentGroup(
                settings=settings,
                learner=group_spec.learner,
                agent_count=group_spec.agent_count,
                choice_count=settings.choice_count,
                epsilon=group_spec.epsilon or 0.0,
                state=group_state,
                rng=state["rng"][group_index],
                feedback=feedback,
                counts=ChoiceCounts(played_counts[group_index], greedy_counts[group_index]),
                last_step=last_step,
                exit_stack=self._exit_stack,
            )
            learners.append(learner)
            learner_stages.append(learner.bind_stage(group))
        has_default_rules = (
            settings.payoff == "linear" and settings.reward == "local" and not settings.groups
        )
        uses_joining = any(learner.uses_joining for learner in learners)
        config = StaticStepConfig(
            get_static_size(settings.choice_count, STATIC_CHOICE_COUNT),
            has_default_rules,
            uses_joining,
        )
        game_stage = play_step(
            specialise_record(config),
            state["drift_rng"],
            workspace.game,
            step_state,
            GroupTotals(played_counts, greedy_counts, state["paid"], state["interval_paid"]),
            feedback,
            settings.burn_in,
            settings.record_every,
            workspace.step_log,
            loop_length,
            metric_stage,
        )
        learner_loop = Loop(*learner_stages)
        game_loop = Loop(game_stage, *learner_stages)
        run_loop: Step = lambda start_step, step_count: game_loop.run(start_step, 0, step_count)
        if len(learners) == 1 and learners[0].should_fuse:
            run_loop = fuse_stages(game_stage, cast(Stage, learner_stages[0]))

        def play_steps(start_step: int, stop_step: int) -> None:
            loop_length[0] = stop_step - start_step
            last_step[0] = stop_step - 1
            run_loop(start_step, stop_step - start_step)

        self._choose_initial = lambda: learner_loop.run(-1)
        self.play_steps = play_steps

    def sample_initial_choices(self) -> None:
        """Sample the choices for step 0. The state must be newly created or reset."""
        self._workspace.invalidate_optimum_cache()
        self._choose_initial()

    def close(self) -> None:
        """Write the learners' working arrays back to the run's state."""
        self._exit_stack.close()
