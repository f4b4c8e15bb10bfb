"""Measurements for learners.md: `python docs/regenerate.py learners`.

A function in MEASUREMENTS yields (block name, Markdown) pairs. Traces are stored under runs/docs,
so an interrupted measurement resumes.
"""

import numpy as np
from formatting import format_estimate, format_table

import mal_cli as mal

COMMON_OPTIONS = dict(seed=5000, out="runs/docs/learners")
NOISE_LEVELS = 0, 0.01, 0.1
# (agent count, drift, step count, run count): ε-greedy's best (ε, α) at each of NOISE_LEVELS.
TRACKING_CASES = {
    (100, 0.01, 10_000, 512): [(0.001, 0.005), (1e-6, 0.007), (1e-5, 0.07)],
    (100, 0.3, 100_000, 64): [(0.015, 0.07), (0.01, 0.1), (0.001, 0.3)],
    (1000, 0.01, 10_000, 96): [(0.001, 0.007), (0.004, 0.03), (1e-4, 0.03)],
    (1000, 0.3, 100_000, 12): [(0.015, 0.07), (0.01, 0.1), (0.01, 0.1)],
}


def measure_metric(metric, **options):
    """Play the game with `options`, and return `metric` as [run]."""
    return mal.play(**COMMON_OPTIONS, **options)[metric][0].astype(float)


def format_ratio(numerators, denominators):
    """Format the ratio of the means of two paired arrays [run], with a 95% bootstrap interval."""
    run_count = len(numerators)
    resamples = np.random.default_rng(0).integers(run_count, size=(2000, run_count))
    ratios = numerators[resamples].mean(1) / denominators[resamples].mean(1)
    low, high = np.quantile(ratios, [0.025, 0.975])
    return f"{numerators.mean() / denominators.mean():.3g} ({low:.3g} to {high:.3g})"


def measure_tracking():
    """Yield the played errors of tuned ε-greedy and of `trial` in the TRACKING_CASES."""
    rows, ratios = [], []
    for (agent_count, drift, step_count, run_count), best_parameters in TRACKING_CASES.items():
        game = dict(agents=agent_count, drift=drift, steps=step_count, runs=run_count)
        for noise, (epsilon, alpha) in zip(NOISE_LEVELS, best_parameters, strict=True):
            baseline_errors = measure_metric(
                "played_error", epsilon=epsilon, alpha=alpha, noise=noise, **game
            )
            trial_errors = measure_metric("played_error", learner="trial", noise=noise, **game)
            ratios.append(baseline_errors.mean() / trial_errors.mean())
            row = [f"{agent_count:,}", f"{drift:g}", f"{noise:g}", str(run_count)]
            row += [f"{epsilon:g}, {alpha:g}", baseline_errors.mean(), trial_errors.mean()]
            rows.append([*row, format_ratio(baseline_errors, trial_errors)])
    rows.append(["geometric mean", *[""] * 6, f"{np.exp(np.log(ratios).mean()):.3g}"])
    columns = ["agents", "drift", "noise", "runs", "ε, α", "ε-greedy", "trial", "ratio"]
    yield "tracking", format_table(columns, rows)


def measure_bar_problem():
    """Yield the efficiency of pairs of a learner and a reward on the preset `bar`."""
    rows = []
    for learner, reward in (
        ("epsilon-greedy", "local"),
        ("epsilon-greedy", "global"),
        ("epsilon-greedy", "difference"),
        ("clean", "difference"),
        ("trial", "global"),
    ):
        efficiencies = measure_metric(
            "efficiency", preset="bar", learner=learner, reward=reward, runs=200
        )
        rows.append([learner, reward, format_estimate(efficiencies, (0, 1)), efficiencies.min()])
    yield "bar", format_table(["learner", "reward", "efficiency", "worst run"], rows)


def measure_bar_failures():
    """Yield `trial` under G and ε-greedy under D on bar problems that `trial` was not tuned on."""
    common_options = dict(payoff="bar", drift=0, steps=20_000, runs=64)
    methods = (
        dict(learner="trial", reward="global"),
        dict(preset="bar", reward="difference", burn_in="50%"),
    )
    rows = []
    for agent_count, capacities in (
        (60, "3,3,3,3,3"),
        (60, "6,6,6,6,6"),
        (30, "3,3,3,3,3"),
        (200, "6,6,6"),
    ):
        game = dict(common_options, agents=agent_count, capacities=capacities)
        row = [agent_count, capacities]
        for method in methods:
            row.append(format_estimate(measure_metric("efficiency", **game, **method), (0, 1)))
        rows.append(row)
    columns = ["agents", "capacities", "trial, global", "epsilon-greedy, difference"]
    yield "bar-failures", format_table(columns, rows)


MEASUREMENTS = {
    "tracking": measure_tracking,
    "bar": measure_bar_problem,
    "bar_failures": measure_bar_failures,
}
