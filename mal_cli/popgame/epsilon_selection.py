"""Selection of the best simulated ε for a game and horizon, with its uncertainty."""

import math

import numpy as np

from ..analysis.ranges import is_at_search_edge
from ..analysis.statistics import estimate_mean, generate_bootstrap_resamples, to_finite_float
from ..results.trace import Trace
from .bounds import Theory
from .theory_reports import SimulatedErrorRecord, SimulationReport


def recommend_epsilon(trace: Trace, theory: Theory, equation: int) -> SimulationReport:
    """Return the ε of `trace` with the lowest greedy error, and those not significantly worse.

    The value of `equation` under `theory` is listed beside each simulated error.
    """
    epsilons = trace["epsilon"].tolist()
    errors = trace["greedy_error"]  # [epsilon, run]
    best_index = int(errors.mean(1).argmin())
    bootstrap_best_indices = np.concatenate(
        [
            batch.mean(1).argmin(1)
            for batch in generate_bootstrap_resamples(errors.T, np.random.default_rng(0))
        ]
    )
    # The best ε is selected from the data, so the correction covers all pairs.
    pair_count = math.comb(len(epsilons), 2) or 1
    rows: list[SimulatedErrorRecord] = []
    indistinguishable_epsilons = []
    for index, epsilon in enumerate(epsilons):
        excess = estimate_mean(errors[index] - errors[best_index], family_size=pair_count)
        best_fraction = float((bootstrap_best_indices == index).mean())
        rows.append(
            {
                "epsilon": epsilon,
                "bound": to_finite_float(theory.compute_bound(equation, epsilon)),
                "greedy_error": estimate_mean(errors[index], (0, math.inf)).to_record(),
                "excess": excess.to_record(),
                "chance_best": best_fraction if errors.shape[1] > 1 else None,
            }
        )
        if index != best_index and excess.sign == 0:
            indistinguishable_epsilons.append(epsilon)
    return {
        "trace": None if trace.path is None else str(trace.path),
        "epsilon": epsilons[best_index],
        "indistinguishable": indistinguishable_epsilons,
        "at_edge": is_at_search_edge(
            epsilons[best_index], epsilons, trace.settings.find_setting("epsilon")
        ),
        "errors": rows,
    }
