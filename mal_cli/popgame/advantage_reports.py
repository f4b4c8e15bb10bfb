"""Reports of advantageous probabilities, for specified counts or for the final state of a run."""

import dataclasses
from typing import Any

import numpy as np

from ..config.validators import IntRange, ListOf
from ..engine import Deadline
from ..errors import InputError
from ..results.trace import Trace
from ..running.job import check_runnable
from .advantage import FALLBACK_NOISE, compare_probabilities
from .engine import GameEngine
from .learners.epsilon_greedy import EpsilonGreedy
from .settings import MAX_CHOICE_COUNT, GameSettings
from .theory_reports import AdvantageCase, AdvantageReport


def _build_report(settings: GameSettings, cases: list[AdvantageCase]) -> AdvantageReport:
    return {
        "settings": settings.to_record(),
        "noise": settings.noise or FALLBACK_NOISE,
        "cases": cases,
    }


def analyse_counts(settings: GameSettings, counts: Any) -> AdvantageReport:
    """Return the ideal and practical probabilities for each ε of `settings`.

    `counts` is the unparsed value of `--counts`: the number of other agents greedy on each choice.
    """
    settings.check_theory_applies()
    other_counts = np.array(
        ListOf(IntRange(0, 10**9), MAX_CHOICE_COUNT).parse_named_value(counts, "--counts")
    )
    if len(other_counts) != settings.choice_count:
        raise InputError(
            f"--counts has {len(other_counts)} values for {settings.choice_count} capacities"
        )
    cases = [
        compare_probabilities(settings, epsilon, other_counts, settings.capacities, None)
        for epsilon in settings.epsilon
    ]
    return _build_report(settings, cases)


def get_replay_settings(trace: Trace, epsilon: Any = None) -> GameSettings:
    """Return the settings that replay the runs of `trace`, restricted to `epsilon` if specified."""
    settings = trace.settings
    if not isinstance(settings, GameSettings):
        raise InputError(f"{trace.path} is a {settings.domain} trace, not a popgame trace")
    if not all(map(trace.is_current, settings.methods)):
        raise InputError(
            f"{trace.path} has another results version, so this release cannot replay its runs"
        )
    epsilons = settings.find_setting("epsilon").parse_value(epsilon or settings.epsilon)
    if missing_epsilons := set(epsilons) - set(settings.epsilon):
        raise InputError(f"--epsilon {min(missing_epsilons):g} is not in {trace.path}")
    return dataclasses.replace(settings, epsilon=epsilons)


def analyse_final_state(settings: GameSettings, run: int | str) -> AdvantageReport:
    """Return the ideal, practical and learned probabilities at the end of run number `run`.

    There is one case for each ε of `settings` and each choice on which any agent is greedy.
    A trace does not store the agents' values, so the run is replayed.
    """
    settings.check_theory_applies()
    run_index = int(IntRange(0, settings.runs - 1).parse_named_value(run, "--run"))
    check_runnable(dataclasses.replace(settings, runs=1), 1)
    engine = GameEngine(settings)
    cases: list[AdvantageCase] = []
    for epsilon in settings.epsilon:
        state = engine.start_run(epsilon, run_index)
        engine.advance_run(epsilon, run_index, state, Deadline())
        values_by_choice = EpsilonGreedy.split_values_by_greedy_choice(state)
        greedy_counts = np.array([len(values) for values in values_by_choice])
        capacities = state["capacity_now"]
        for choice, values in enumerate(values_by_choice):
            if len(values):
                other_counts = greedy_counts - (np.arange(settings.choice_count) == choice)
                case = compare_probabilities(settings, epsilon, other_counts, capacities, values)
                cases.append({"greedy_on": choice, "agents": len(values), **case})
    return {**_build_report(settings, cases), "run": run_index}
