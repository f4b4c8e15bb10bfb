"""Reproduction of the figures, Table 1 and the claims of Nakajima and Matsui's paper."""

from pathlib import Path

from ..analysis.claims import Claim, evaluate_claims
from ..analysis.compare import build_replicate_report
from ..analysis.groups import build_study
from ..analysis.study import Study
from ..display.plots import plot_curves
from ..display.reports import build_replicate_table
from ..display.reproduction import build_effects_table, write_report
from ..display.tables import Table
from ..results.trace import Trace
from .claims import TABLE_1_MEANS, generate_rover_claims
from .plots import plot_paths

_TABLE_1_WORLD_COUNT = 10


def _build_table_1(trace: Trace) -> Table:
    """Return G at the last step in the first worlds of `trace`, followed by the paper's means."""
    world_numbers = trace.settings.replicates[:_TABLE_1_WORLD_COUNT]
    study = build_study([trace], "last_g", [f"world={','.join(map(str, world_numbers))}"])
    table = build_replicate_table(study, build_replicate_report(study))
    paper_row = ["paper's mean", *map(TABLE_1_MEANS.get, table.columns[1:])]
    note = "The paper gives neither its worlds nor its least distance, so only the ratios compare."
    return Table(f"Table 1. {table.title}", table.columns, [*table.rows, paper_row], [note])


def reproduce_paper(trace: Trace, output_directory: Path) -> list[Claim]:
    """Write figures 1, 4 and 5 and the report on `trace` to `output_directory`.

    The report includes Table 1. Return the evaluated claims.
    """

    def select_rewards(*rewards: str) -> Study:
        return build_study([trace], where=[f"reward={','.join(rewards)}"])

    claims = evaluate_claims(generate_rover_claims(trace))
    claim_table = build_effects_table(
        f"The paper's claims, on {len(trace.settings.replicates)} worlds",
        claims,
        ["Effects are paired differences in the last champion's fraction of the ceiling."],
    )
    tables = [claim_table, _build_table_1(trace)]
    figures = {
        "figure1": (
            "Figure 1. The rover problem, with a trained team",
            plot_paths(select_rewards("difference")),
        ),
        "figure4": (
            "Figure 4. Standardising the estimator's data",
            plot_curves(select_rewards(*TABLE_1_MEANS)),
        ),
        "figure5": (
            "Figure 5. Minibatch gradient descent",
            plot_curves(select_rewards("difference", "approx-std", "approx-std-minibatch")),
        ),
    }
    title = "Nakajima and Matsui: approximate difference rewards"
    write_report(output_directory, title, trace, tables, figures)
    return claims
