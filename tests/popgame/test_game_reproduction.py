"""`mal reproduce popgame` and the tests of the paper's claims."""

from pathlib import Path

import pytest

import mal_cli
from mal_cli.popgame.claims import generate_game_claims


@pytest.mark.slow
def test_reproduce_reports_claim_verdicts_and_writes_figures(mal):
    claims = mal("reproduce popgame --out paper --runs 32 --json").json["claims"]
    assert [claim["claim"][:5] for claim in claims if claim["verdict"] != "holds"] == ["Eq. 7"]
    assert {"figure2", "figure3", "figure4"} <= {path.stem for path in Path("paper").glob("*.png")}
    static_report = mal("reproduce popgame --out static --runs 2 --steps 100 --drift 0 --json").json
    assert static_report["claims"][-1]["verdict"] == "doesn't hold"


def test_eq_7_is_evaluated_only_on_steps_after_burn_in():
    trace = mal_cli.play(epsilon=[0.001, 0.01, 0.1], steps=20, runs=4)
    trace["greedy_count"][:, :, :10] = 100, 0, 0
    trace["greedy_count"][:, :, 10:] = 77, 15, 8
    trace["exploration_error"][:] = 2.275
    _, hypotheses = list(generate_game_claims(trace))[3]
    assert hypotheses[1].values == pytest.approx(0, abs=1e-3)  # ε = 0.01
