"""Hypothesis tests of a paper's claims against the results of runs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from .statistics import Estimate, EstimateRecord, estimate_mean

HOLDS = "holds"
FAILS = "doesn't hold"
UNCLEAR = "can't tell"
EQUIVALENCE_MARGIN = 0.05  # the largest relative difference at which two means are equivalent


class HypothesisRecord(EstimateRecord):
    measure: str
    verdict: str


class ClaimRecord(TypedDict):
    claim: str
    verdict: str
    tests: list[HypothesisRecord]


class HypothesisResult(NamedTuple):
    """The result of one hypothesis test."""

    measure: str  # a description of the tested quantity
    effect: Estimate
    verdict: str


class Claim(NamedTuple):
    """A claim of a paper, with the results of its hypothesis tests."""

    text: str
    tests: list[HypothesisResult]

    @property
    def verdict(self) -> str:
        """The claim holds if all of its hypotheses hold, and fails if any fails."""
        verdicts = {test.verdict for test in self.tests}
        if FAILS in verdicts:
            return FAILS
        return UNCLEAR if UNCLEAR in verdicts else HOLDS

    def to_record(self) -> ClaimRecord:
        """Return the claim in its JSON form."""
        tests: list[HypothesisRecord] = [
            {"measure": test.measure, **test.effect.to_record(), "verdict": test.verdict}
            for test in self.tests
        ]
        return {"claim": self.text, "verdict": self.verdict, "tests": tests}


class Hypothesis(NamedTuple):
    """The hypothesis that the mean of `values` is positive or, if `is_equivalence`, about 0."""

    measure: str  # a description of the tested quantity
    values: Any  # [replicate]
    is_equivalence: bool = False

    def run_test(self, family_size: int = 1) -> HypothesisResult:
        """Test the hypothesis by its confidence interval, corrected for `family_size` tests.

        Equivalence is tested by interval inclusion: it holds if the interval is inside
        ±`EQUIVALENCE_MARGIN`, and fails if the interval is entirely outside.
        """
        effect = estimate_mean(self.values, family_size=family_size)
        if not self.is_equivalence or effect.low is None or effect.high is None:
            verdict = {1: HOLDS, -1: FAILS, 0: UNCLEAR}[effect.sign]
        elif -EQUIVALENCE_MARGIN <= effect.low and effect.high <= EQUIVALENCE_MARGIN:
            verdict = HOLDS
        elif effect.high < -EQUIVALENCE_MARGIN or effect.low > EQUIVALENCE_MARGIN:
            verdict = FAILS
        else:
            verdict = UNCLEAR
        return HypothesisResult(self.measure, effect, verdict)


# A claim's text and its parts: hypotheses to test, or results that need no statistical test.
ClaimSpec = tuple[str, Sequence[Hypothesis | HypothesisResult]]


def evaluate_claims(claim_specs: Iterable[ClaimSpec]) -> list[Claim]:
    """Test all hypotheses of `claim_specs` at a family-wise confidence of 95% (Bonferroni)."""
    claim_specs = list(claim_specs)
    family_size = sum(isinstance(part, Hypothesis) for _, parts in claim_specs for part in parts)
    claims = []
    for claim_text, parts in claim_specs:
        results = [
            part.run_test(family_size) if isinstance(part, Hypothesis) else part for part in parts
        ]
        claims.append(Claim(claim_text, results))
    return claims


def make_equivalence_hypothesis(measure: str, values: Any, reference: Any) -> Hypothesis:
    """Return the hypothesis that two paired samples have equivalent means.

    Args:
        measure: A description of the tested quantity.
        values: The tested sample, [replicate].
        reference: The paired sample, [replicate]. The differences are relative to its mean.
    """
    relative_differences = (values - reference) / (estimate_mean(reference).mean or np.nan)
    return Hypothesis(measure, relative_differences, is_equivalence=True)
