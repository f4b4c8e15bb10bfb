"""Short runs are batched on one state buffer, and must match runs that are played individually."""

import threading

import numpy as np
import pytest

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.popgame.engine import GameEngine
from mal_cli.popgame.settings import GameSettings
from mal_cli.running import pool
from mal_cli.traces import hdf5

SHORT_GAME_OPTIONS = dict(agents=21, steps=300, runs=12, drift=0.3, record_every=7)


def play_single_run(settings, method, run_index):
    engine = GameEngine(settings)
    state = engine.start_run(method, run_index)
    engine.advance_run(method, run_index, state, Deadline())
    return state


def assert_matches_single_runs(trace):
    for method_index, method in enumerate(trace.settings.methods):
        for run_index in trace.settings.replicates:
            expected = play_single_run(trace.settings, method, run_index)
            for name, actual in trace.get_run_arrays((method_index, run_index)).items():
                np.testing.assert_array_equal(actual, expected[name], name)


@pytest.mark.parametrize(
    "options",
    [
        dict(epsilon=[0, 0.02, 1]),
        dict(learner=["trial", "vdbe", "epsilon-greedy"], alpha_decay=0.99),
        dict(groups="5:0.1,9:trial", noise=0.01),
        dict(payoff="bar", capacities=[3, 4, 5], drift=0, reward="difference"),
    ],
)
def test_batched_runs_match_single_runs(options):
    trace = mal_cli.play(**SHORT_GAME_OPTIONS | options, jobs=1)
    assert GameEngine(trace.settings).complete_short_runs(
        trace.settings.methods[0], [0], Deadline()
    )
    assert_matches_single_runs(trace)


def test_resuming_stores_non_contiguous_runs_at_their_indices():
    trace = mal_cli.play(**SHORT_GAME_OPTIONS | dict(runs=40), epsilon=[0.01, 0.1])
    for name in "done", "played_count":
        trace[name][0, 1::3] = trace[name][1, ::2] = 0
    with open("gaps.h5", "wb") as file:
        file.write(hdf5.encode_trace(trace))
    assert_matches_single_runs(mal_cli.play(**trace.settings.get_values(), out="gaps.h5", jobs=1))


@pytest.mark.parametrize("step_count, batched_count, paused_count", [(300, 1, 0), (50_000, 0, 3)])
def test_runs_left_at_the_deadline_are_advanced_individually(
    step_count, batched_count, paused_count
):
    settings = GameSettings.from_options(steps=step_count)
    batch = [((0, run_index), None) for run_index in range(3)]
    progress = pool.run_task(settings, batch, -1, None, None)
    assert list(progress.finished_batches) == [(0, (0,))] * batched_count
    assert list(progress.states) == [(0, run_index) for run_index in range(batched_count, 3)]
    assert sum(state["done"] < step_count for state in progress.states.values()) == paused_count


def test_stopped_batch_returns_its_finished_runs():
    stop_event = threading.Event()
    stop_event.set()
    batch = [((0, run_index), None) for run_index in range(3)]
    progress = pool.run_task(
        GameSettings.from_options(**SHORT_GAME_OPTIONS), batch, 60, stop_event, None
    )
    assert list(progress.finished_batches) == [(0, (0,))]
    assert not progress.states


@pytest.mark.parametrize("options", [dict(steps=10**6), dict(agents=10**5, steps=2), dict(runs=3)])
def test_long_large_or_few_runs_are_not_batched(options):
    assert (
        GameEngine(GameSettings.from_options(**options)).complete_short_runs(0.01, [0], Deadline())
        is None
    )
