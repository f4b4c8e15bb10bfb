"""The claims of Nakajima and Matsui's paper, as statistical tests on a trace."""

from collections.abc import Iterator

import numpy as np

from ..analysis.claims import EQUIVALENCE_MARGIN, ClaimSpec, Hypothesis, make_equivalence_hypothesis
from ..results.trace import Array, Trace
from .metrics import METRICS

TABLE_1_MEANS = {"global": 128.17, "difference": 152.57, "approx": 133.11, "approx-std": 149.65}

# The improvement between two generations is measured on moving averages that end at them.
_IMPROVEMENT_INTERVAL = 500, 1000  # generations
_SMOOTHING_WINDOW = 50  # generations


def generate_rover_claims(trace: Trace) -> Iterator[ClaimSpec]:
    """Yield each claim's text and hypotheses. `trace` must include the paper's five rewards.

    Effects are paired differences in the fraction of the ceiling.
    """
    rewards, fraction = trace["reward"].tolist(), METRICS["fraction"]
    final_values = dict(zip(rewards, fraction.compute_final_values(trace), strict=True))
    curves = dict(zip(rewards, fraction.compute_curves(trace), strict=True))

    def compare_rewards(treatment: str, baseline: str) -> Hypothesis:
        differences = final_values[treatment] - final_values[baseline]
        return Hypothesis(f"{treatment} − {baseline}", differences)

    def compute_improvements(reward: str) -> Array:
        """Return [run]: the increase of the smoothed curve, or NaN if the runs are too short."""
        if trace.settings.iteration_count < _IMPROVEMENT_INTERVAL[1]:
            return np.full(len(final_values[reward]), np.nan)
        before, after = (
            curves[reward][:, end - _SMOOTHING_WINDOW : end].mean(1)
            for end in _IMPROVEMENT_INTERVAL
        )
        return np.asarray(after - before)

    yield "D beats G", [compare_rewards("difference", "global")]
    yield (
        "approx ends between G and D",
        [compare_rewards("approx", "global"), compare_rewards("difference", "approx")],
    )
    yield "approx-std beats approx", [compare_rewards("approx-std", "approx")]
    for reward in "approx-std", "approx-std-minibatch":
        equivalence = make_equivalence_hypothesis(
            f"({reward} − difference) / difference",
            final_values[reward],
            final_values["difference"],
        )
        yield f"{reward} ends level with D (within {EQUIVALENCE_MARGIN:.0%})", [equivalence]
    faster_improvement = Hypothesis(
        "its rise − approx-std's",
        compute_improvements("approx-std-minibatch") - compute_improvements("approx-std"),
    )
    yield "The minibatch rises faster in generations 500 to 1,000", [faster_improvement]
