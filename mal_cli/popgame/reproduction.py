"""Reproduction of the figures and claims of Noda's paper."""

import dataclasses
from pathlib import Path

from ..analysis.claims import Claim, evaluate_claims
from ..analysis.groups import build_study
from ..display.reproduction import build_effects_table, write_report
from ..results.trace import Trace
from .bounds import Theory
from .claims import (
    FIGURE_2_WINDOWS,
    FIGURE_3_ALPHAS,
    FIGURE_4_EPSILONS,
    apply_fallback_noise,
    generate_game_claims,
)
from .plots import plot_bounds, plot_counts, plot_error
from .settings import GameSettings


def reproduce_paper(trace: Trace, output_directory: Path) -> list[Claim]:
    """Write figures 2 to 4 and the report on `trace` to `output_directory`; return the claims."""
    assert isinstance(trace.settings, GameSettings)
    settings = apply_fallback_noise(trace.settings)
    claims = evaluate_claims(generate_game_claims(trace))
    claim_table = build_effects_table(
        f"The paper's claims, on {settings.runs} runs for each ε",
        claims,
        [
            "Error is the greedy error.",
            f"Eqs. 9 and 13 are calculated with noise s = {settings.noise:g}, "
            "and have no interval.",
        ],
    )
    curves_by_window = {
        f"T = {window:,.0f}": (Theory.from_settings(settings, window), 9)
        for window in FIGURE_2_WINDOWS
    }
    curves_by_alpha = {
        f"α = {alpha:g}": (Theory.from_settings(dataclasses.replace(settings, alpha=alpha)), 13)
        for alpha in FIGURE_3_ALPHAS
    }
    figure_4_study = build_study(
        [trace], where=[f"epsilon={','.join(map(str, FIGURE_4_EPSILONS))}"]
    )
    figures = {
        "figure2": (
            f"Figure 2. Eq. 9 for batches of T steps, with s = {settings.noise:g}",
            plot_bounds(curves_by_window),
        ),
        "figure3": (
            f"Figure 3. Eq. 13 for step sizes α, with s = {settings.noise:g}",
            plot_bounds(curves_by_alpha),
        ),
        "figure4": ("Figure 4. Greedy counts against the equilibrium", plot_counts(figure_4_study)),
        "error": ("The simulated error against ε", plot_error(build_study([trace]))),
    }
    title = "Noda: limits of simultaneous learning"
    write_report(output_directory, title, trace, [claim_table], figures)
    return claims
