"""Benchmarks of the population game: the sections `game` and `learners` of run.py."""

import itertools
import time
from functools import partial

import game_learners
import game_trial
import numba_popgame
import numpy as np
from timing import time_interleaved

import mal_cli
from mal_cli.display.tables import Table

# (agent count, ε, noise)
GAMES = [(100, epsilon, noise) for noise in (0, 0.01) for epsilon in (0, 0.001, 0.01, 0.1, 0.3, 1)]
GAMES += [(100_000, 0.01, 0), (1_000_000, 0.01, 0), (100_000, 1, 0), (100_000, 1, 0.01)]


def _play_epsilon_greedy_baseline(agents, steps, epsilon, runs, noise=None):
    """Play the baseline loop. The parameters are named as the keywords of `mal_cli.play`."""
    for seed in range(runs):
        numba_popgame.simulate_greedy_error(agents, steps, epsilon, noise, seed)


def measure_epsilon_greedy(games=GAMES):
    """Yield a table that compares mal with the baseline on `games`: (agent count, ε, noise)."""
    rows = []
    for agent_count, epsilon, noise in games:
        if agent_count == 100:
            run_count, step_count = 64, 10_000
        else:
            run_count, step_count = 1, (500 if epsilon == 1 else 2000)
        options = dict(agents=agent_count, epsilon=float(epsilon), runs=run_count)
        if noise:
            options["noise"] = noise
        functions = (
            partial(mal_cli.play, jobs=1, **options),
            partial(_play_epsilon_greedy_baseline, **options),
        )
        for function in functions:
            function(steps=2)  # compile
        durations = time_interleaved(
            *(partial(function, steps=step_count) for function in functions)
        )
        total_agent_steps = agent_count * step_count * run_count
        mal_ns, baseline_ns = (1e9 * seconds / total_agent_steps for seconds in durations)
        labels = f"{agent_count:,}", f"{epsilon:g}", f"{noise:g}"
        rows.append([*labels, mal_ns, baseline_ns, f"{baseline_ns / mal_ns:.1f}"])
    columns = ["agents", "ε", "noise", "mal", "plain loop", "times as fast"]
    yield Table("The game, ns per agent-step", columns, rows)


def time_learner(learner, baseline, agent_count, step_count, noise):
    """Return the CPU seconds per run of mal and of a baseline loop.

    Args:
        learner: The learner's name in mal.
        baseline: The (step function, constants) of its baseline, as in `game_learners.LEARNERS`.
        agent_count: The number of agents.
        step_count: The number of steps in a run.
        noise: The standard deviation of the reward noise.
    """
    run_count, repeat_count = (64, 3) if agent_count == 100 else (1, 2)
    options = dict(learner=learner, agents=agent_count, runs=run_count, noise=noise, jobs=1)
    capacities = game_learners.sample_capacities(np.random.default_rng(0), step_count, 0.01)
    # Compile both sides.
    game_learners.simulate_game(*baseline, capacities[:1], 1, noise, 0, 10.0)
    mal_cli.play(steps=2, **options)

    def play_baseline():
        for _ in range(run_count):
            game_learners.simulate_game(*baseline, capacities, agent_count, noise, 0, 10.0)

    durations = time_interleaved(
        partial(mal_cli.play, steps=step_count, **options),
        play_baseline,
        repeat_count=repeat_count,
        clock=time.process_time,
    )
    return np.divide(durations, run_count)


def measure_learners(noise_levels=(0.0, 0.01)):
    """Yield a table that compares the other learners with their baselines at `noise_levels`."""
    baselines = dict(game_learners.LEARNERS)
    del baselines["epsilon-greedy"]
    baselines["trial, simpler loop"] = baselines["trial"]
    baselines["trial"] = game_trial.step_trial, game_trial.TRIAL_CONSTANTS
    rows = []
    for (label, baseline), noise in itertools.product(baselines.items(), noise_levels):
        learner = label.partition(",")[0]
        sizes = (100, 10_000), (100_000, 10_000), (100_000, 200 if noise else 2000)
        row = [label, f"{noise:g}"]
        for agent_count, step_count in sizes:
            total_agent_steps = agent_count * step_count
            if noise and total_agent_steps > 10**8:  # the baselines would take minutes
                row += ["-", "-"]
                continue
            mal_seconds, baseline_seconds = time_learner(
                learner, baseline, agent_count, step_count, noise
            )
            row.append(f"{1e9 * mal_seconds / total_agent_steps:.2f}")
            row.append(f"{baseline_seconds / mal_seconds:.1f}")
        rows.append(row)
    columns = ["learner", "noise"]
    for size_label in "100 agents", "100,000", "100,000, at first":
        columns += [size_label, "times as fast"]
    yield Table("The game's learners, ns per agent-step", columns, rows)
