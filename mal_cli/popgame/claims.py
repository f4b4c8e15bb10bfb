"""The claims of Noda's paper, as statistical tests on a trace."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..analysis.claims import (
    EQUIVALENCE_MARGIN,
    FAILS,
    HOLDS,
    UNCLEAR,
    ClaimSpec,
    Hypothesis,
    HypothesisResult,
    make_equivalence_hypothesis,
)
from ..analysis.statistics import Estimate
from ..results.trace import Trace
from .advantage import FALLBACK_NOISE
from .bounds import Theory, compute_exploration_error
from .settings import GameSettings

FIGURE_2_WINDOWS = (1e2, 1e3, 1e4, 1e5)
FIGURE_3_ALPHAS = (0.01, 0.03, 0.1, 0.3)
FIGURE_4_EPSILONS = (0.001, 0.01, 0.1)


def _compare_exact_values(
    label: str, larger: float | None, smaller: float | None
) -> HypothesisResult:
    """Test that `larger` exceeds `smaller`. Both come from formulas, without sampling error."""
    if larger is None or smaller is None:
        return HypothesisResult(label, Estimate(None, None, None), UNCLEAR)
    return HypothesisResult(
        label, Estimate(larger - smaller, None, None), HOLDS if larger > smaller else FAILS
    )


def apply_fallback_noise(settings: GameSettings) -> GameSettings:
    """Return `settings` with non-zero noise, for figures 2 and 3: without it, eq. 8's term is 0."""
    return dataclasses.replace(settings, noise=settings.noise or FALLBACK_NOISE)


def generate_game_claims(trace: Trace) -> Iterator[ClaimSpec]:
    """Yield each claim's text and evidence. `trace` must include `FIGURE_4_EPSILONS`."""
    settings, epsilons = trace.settings, trace["epsilon"].tolist()
    assert isinstance(settings, GameSettings)
    errors = dict(zip(epsilons, trace["greedy_error"], strict=True))
    extreme_epsilons = min(epsilons), max(epsilons)
    best_interior_epsilon = min(
        (epsilon for epsilon in epsilons if epsilon not in extreme_epsilons),
        key=lambda epsilon: errors[epsilon].mean(),
    )
    best_epsilon = min(epsilons, key=lambda epsilon: errors[epsilon].mean())

    def subtract_errors(first: float, second: float) -> Hypothesis:
        return Hypothesis(
            f"error at {first:g} − error at {second:g}", errors[first] - errors[second]
        )

    def compare_with_eq_7(epsilon: float, variance_form: str) -> Hypothesis:
        epsilon_index = epsilons.index(epsilon)
        is_measured = trace["step"] >= settings.burn_in
        greedy_counts = trace["greedy_count"][epsilon_index][:, is_measured]
        predicted = compute_exploration_error(greedy_counts, epsilon, variance_form)
        expected = predicted.mean(1) if is_measured.any() else np.full(settings.runs, np.nan)
        return make_equivalence_hypothesis(
            f"(formula − simulated) / simulated at {epsilon:g}",
            expected,
            trace["exploration_error"][epsilon_index],
        )

    yield (
        "Error is least at an ε strictly between the extremes",
        [subtract_errors(epsilon, best_interior_epsilon) for epsilon in extreme_epsilons],
    )
    yield (
        "Error stays positive at the best ε",
        [Hypothesis(f"error at {best_epsilon:g}", errors[best_epsilon])],
    )
    yield (
        "ε = 0.01 beats 0.001 and 0.1",
        [subtract_errors(0.001, 0.01), subtract_errors(0.1, 0.01)],
    )
    yield (
        f"Eq. 7 matches the exploration error (within {EQUIVALENCE_MARGIN:.0%})",
        [compare_with_eq_7(epsilon, "paper") for epsilon in FIGURE_4_EPSILONS],
    )
    yield (
        "Ours: eq. 7 with the exact variance matches it",
        [compare_with_eq_7(epsilon, "exact") for epsilon in FIGURE_4_EPSILONS],
    )

    noisy_settings = apply_fallback_noise(settings)
    minima = {
        window: Theory.from_settings(noisy_settings, window).minimise_bound(9)[1]
        for window in FIGURE_2_WINDOWS
    }
    yield (
        "A longer T lowers eq. 9",
        [
            _compare_exact_values(
                f"least at T = {shorter:g} − least at T = {longer:g}",
                minima[shorter],
                minima[longer],
            )
            for shorter, longer in pairwise(FIGURE_2_WINDOWS)
        ],
    )
    drift_epsilon, drift_bound = Theory.from_settings(noisy_settings).minimise_bound(13)
    static_epsilon, static_bound = Theory.from_settings(
        noisy_settings, walk_variance=0
    ).minimise_bound(13)
    yield (
        "Drift raises the bound and its best ε",
        [
            _compare_exact_values(
                "least of eq. 13 with drift − without", drift_bound, static_bound
            ),
            _compare_exact_values("best ε with drift − without", drift_epsilon, static_epsilon),
        ],
    )
