"""Calling a user-defined learner on synthetic inputs, to fingerprint its behaviour."""

from collections.abc import Iterator

import numpy as np

from mal_kernels.runtime.lanes import Array

from ..config.source import Source
from .learners.user_callback import LearnerInput, call_learner, load_learner
from .settings import GameSettings

_AGENT_STEP_BUDGET = 10_000  # agents × initial steps, per group
_MIN_INITIAL_STEPS = 4
_MAX_INITIAL_STEPS = 64


def _select_probe_steps(agent_count: int, step_count: int) -> list[int]:
    """Return the first few steps, the middle step and the last step of a run."""
    initial_count = max(_AGENT_STEP_BUDGET // agent_count, _MIN_INITIAL_STEPS)
    initial_count = min(initial_count, _MAX_INITIAL_STEPS, step_count)
    return sorted({*range(initial_count), step_count // 2, step_count})


def probe_learner(settings: GameSettings, learner: Source) -> Iterator[list[Array]]:
    """Yield the choices and state of `learner` under seeded random rewards.

    Each distinct group of `settings` that uses `learner` is probed once.
    """
    function = load_learner(learner)
    rng = np.random.default_rng(0)
    distinct_groups = dict.fromkeys(
        group
        for method in settings.methods
        for group in settings.resolve_groups(method)
        if group.learner == learner
    )
    for agent_count, _, epsilon in distinct_groups:
        rng_key = rng.bit_generator.random_raw(2)
        choice = np.zeros(agent_count, np.int64)
        user_state: dict[str, Array] = {}
        for step in _select_probe_steps(agent_count, settings.steps):
            reward, joining = settings.rules.max_reward + rng.normal(
                size=(2, settings.choice_count)
            )
            learner_input = LearnerInput(
                step, epsilon or 0.0, settings.noise, rng_key, choice, reward, joining, user_state
            )
            outputs = function.call_checked(
                call_learner, (settings, learner_input), step == settings.steps
            )
            choice = outputs[0]
            yield outputs
