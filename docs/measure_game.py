"""Measurements of Noda's two later claims for findings.md: `python docs/regenerate.py later`.

A function in MEASUREMENTS yields (block name, Markdown) pairs.
"""

import math

from formatting import format_estimate, format_table

import mal_cli as mal
from mal_cli.analysis.statistics import estimate_mean

COARSE_EPSILONS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03)
FINE_EPSILONS = (0.003, 0.005, 0.007, 0.01, 0.014, 0.02, 0.03)
GAME_OPTIONS = dict(preset="drifting", steps=40_000, runs=32, record_every=40_000)


def measure_best_epsilon_by_size():
    """Yield the ε with the lowest played error, for increasing numbers of agents."""
    pair_count = math.comb(len(FINE_EPSILONS), 2)
    rows = []
    for agent_count in 100, 300, 1000:
        trace = mal.play(**GAME_OPTIONS, agents=agent_count, epsilon=FINE_EPSILONS)
        errors = trace["played_error"] / agent_count  # [ε, run]
        best_index = errors.mean(1).argmin()
        indistinguishable = [
            f"{epsilon:g}"
            for index, epsilon in enumerate(FINE_EPSILONS)
            if index != best_index
            and not estimate_mean(errors[index] - errors[best_index], family_size=pair_count).sign
        ]
        best_epsilon, best_error = FINE_EPSILONS[best_index], format_estimate(errors[best_index])
        rows.append([agent_count, f"{best_epsilon:g}", ", ".join(indistinguishable), best_error])
    columns = ["agents", "best ε", "can't be told from", "played error per agent"]
    yield "sizes", format_table(columns, rows)


def measure_unilateral_deviation():
    """Yield the loss of G at a common ε, and the gain of one agent that uses a different ε."""
    rows = []
    for epsilon in COARSE_EPSILONS:
        efficiency_loss = 1 - mal.play(**GAME_OPTIONS, epsilon=epsilon)["efficiency"][0]
        row = [f"{epsilon:g}", format_estimate(1e6 * efficiency_loss)]
        for deviating_epsilon in epsilon / 3, epsilon * 3:
            trace = mal.play(**GAME_OPTIONS, epsilon=epsilon, groups=[(1, deviating_epsilon)])
            payoffs = trace["group_payoff"][0]  # [run, group]
            row.append(format_estimate(1e3 * (payoffs[:, 1] - payoffs[:, 0])))
        rows.append(row)
    columns = ["ε of all", "G lost, in millionths", "gain at ε / 3", "gain at 3ε"]
    yield "selfish", format_table(columns, rows)


MEASUREMENTS = {"sizes": measure_best_epsilon_by_size, "selfish": measure_unilateral_deviation}
