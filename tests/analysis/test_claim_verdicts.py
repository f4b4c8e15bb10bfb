"""Verdicts on hypotheses and claims, on synthetic data."""

import numpy as np

from mal_cli.analysis import claims


def test_verdicts_are_determined_by_the_intervals():
    noise = np.tile([-0.05, 0.05], 20)
    reference = np.ones(40)
    expected = [claims.HOLDS, claims.UNCLEAR, claims.FAILS]

    positive_mean_hypotheses = [claims.Hypothesis("", noise + shift) for shift in (0.1, 0, -0.1)]
    assert [hypothesis.run_test().verdict for hypothesis in positive_mean_hypotheses] == expected

    equivalence_hypotheses = [
        claims.make_equivalence_hypothesis("", reference + noise - gap, reference)
        for gap in (0.01, 0.05, 0.2)
    ]
    assert [hypothesis.run_test().verdict for hypothesis in equivalence_hypotheses] == expected

    results = [claims.HypothesisResult("", None, verdict) for verdict in expected]
    assert [claims.Claim("", results[:length]).verdict for length in (1, 2, 3)] == expected


def test_bonferroni_correction_spans_all_claims():
    marginal_claim = "", [claims.Hypothesis("", np.tile([-1, 1], 20) + 0.35)]
    assert claims.evaluate_claims([marginal_claim])[0].verdict == claims.HOLDS
    assert {claim.verdict for claim in claims.evaluate_claims([marginal_claim] * 6)} == {
        claims.UNCLEAR
    }
