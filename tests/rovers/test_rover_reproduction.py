"""`mal reproduce rovers` and the tests of the paper's claims."""

from pathlib import Path

import numpy as np
import pytest

import mal_cli
from mal_cli.analysis.claims import evaluate_claims
from mal_cli.rovers.claims import generate_rover_claims
from mal_cli.rovers.settings import PAPER_REWARDS


@pytest.mark.slow
def test_reproduce_writes_claims_report_and_figures(mal):
    options = "--out paper --worlds 12 --generations 20 --start centre --json"
    report = mal(f"reproduce rovers {options}").json
    trace = mal_cli.load(report["trace"])
    differences = (trace["score"][1, :, -1] - trace["score"][0, :, -1]) / trace["ceiling"]
    assert report["claims"][0]["tests"][0]["mean"] == pytest.approx(differences.mean(), abs=1e-6)
    assert report["claims"][-1]["verdict"] == "can't tell", "the runs end before generation 1,000"
    report_text = Path("paper/report.md").read_text()
    assert "--start centre" in report_text and "128.2" in report_text
    assert "| 9 |" in report_text and "| 10 |" not in report_text
    assert {path.stem for path in Path("paper").glob("*.png")} == {"figure1", "figure4", "figure5"}


def test_every_claim_holds_on_synthetic_curves_that_match_the_paper():
    trace = mal_cli.train(reward=PAPER_REWARDS, generations=1000, worlds=8, population=1, steps=1)
    final_fractions = np.array([0.5, 0.8, 0.6, 0.79, 0.8])[:, None, None]
    noise = np.random.default_rng(0).normal(0, 1e-3, (5, 8, 1))
    curves = final_fractions * np.linspace(0.9, 1, 1000) + noise
    curves[-1, :, :600] -= np.linspace(0.2, 0.3, 8)[:, None]
    trace["score"][:] = curves * trace["ceiling"][:, None]
    claims = evaluate_claims(generate_rover_claims(trace))
    assert {claim.verdict for claim in claims} == {"holds"}
