"""The tables that `mal popgame bound` and `mal popgame advantage` print."""

import math
from collections.abc import Iterator

from ..display.tables import ExactNumber, Table, format_cell, make_estimate_cells
from .theory_reports import AdvantageReport, TheoryReport

_EQUATION_DESCRIPTIONS = {
    "9": "a batch of T = {:g} steps",
    "12": "the same batch, with drift",
    "13": "a moving average",
}
_MAX_DISPLAYED_CHOICES = 4


def _restore_infinity(value: float | None) -> float:
    return math.inf if value is None else value


def _format_variances(variances: list[float]) -> str:
    return " ".join(map(format_cell, variances[:_MAX_DISPLAYED_CHOICES]))


def _build_exploration_table(report: TheoryReport) -> Table:
    rows: list[list[object]] = [
        [
            ExactNumber(record["epsilon"]),
            record["paper"],
            record["exact"],
            _format_variances(record["played_counts"]["paper"]),
            _format_variances(record["played_counts"]["exact"]),
        ]
        for record in report["exploration"]
    ]
    columns = [
        "epsilon",
        "eq. 7, paper",
        "eq. 7, exact",
        "eq. 6 variances, paper",
        "eq. 6 variances, exact",
    ]
    notes = ["Each of the paper's variances is too large by 2hε(1 − ε)/K."]
    return Table("Exploration at the equilibrium", columns, rows, notes)


def _build_equation_table(report: TheoryReport, equation_key: str) -> Table:
    equation = report["equations"][equation_key]
    rows: list[list[object]] = [
        [
            ExactNumber(record["epsilon"]),
            *map(_restore_infinity, record["terms"].values()),
            _restore_infinity(record["bound"]),
        ]
        for record in equation["bounds"]
    ]
    best_epsilon, min_bound = equation["best_epsilon"], equation["least_bound"]
    if best_epsilon is None:
        notes = ["Infinite at every ε."]
    else:
        notes = [f"Least at ε = {best_epsilon:.2g}, where it is {format_cell(min_bound)}."]
    if equation_key == str(report["equation"]):
        fisher_values = report["fisher"][:_MAX_DISPLAYED_CHOICES]
        fisher = ", ".join(f"{_restore_infinity(g):.4g}" for g in fisher_values)
        notes.append(f"σ² = {report['walk_variance']:.4g}; g = {fisher}.")
        notes.append("The paper's bound is no true bound on the greedy error.")
    description = _EQUATION_DESCRIPTIONS[equation_key].format(report["window"])
    title = f"The paper's bound, eq. {equation_key}: {description}"
    return Table(title, ["epsilon", *equation["bounds"][0]["terms"], "bound"], rows, notes)


def build_bound_tables(report: TheoryReport) -> Iterator[Table]:
    """Yield the exploration table of `report`, then one per equation, the requested one last."""
    yield _build_exploration_table(report)
    requested_key = str(report["equation"])
    for equation_key in sorted(_EQUATION_DESCRIPTIONS, key=lambda key: key == requested_key):
        yield _build_equation_table(report, equation_key)


def build_simulation_table(report: TheoryReport) -> Table:
    """Return the table of the simulated errors in `report`, with the recommended ε."""
    simulation, settings = report["simulation"], report["settings"]
    rows = [
        [
            ExactNumber(record["epsilon"]),
            _restore_infinity(record["bound"]),
            *make_estimate_cells(record["greedy_error"]),
            make_estimate_cells(record["excess"])[1],
            None if record["chance_best"] is None else f"{record['chance_best']:.0%}",
        ]
        for record in simulation["errors"]
    ]
    notes = [f"Use ε = {simulation['epsilon']:g} for this game over {settings['steps']:,} steps."]
    if simulation["indistinguishable"]:
        alternatives = ", ".join(f"{epsilon:g}" for epsilon in simulation["indistinguishable"])
        notes.append(f"The runs can't tell it from {alternatives}; more --runs may.")
    else:
        notes.append("It beats every other ε tried, with 95% confidence in all.")
    if simulation["at_edge"]:
        notes.append("It is at the edge of those tried, so a better one may lie beyond.")
    notes += [
        "Best in: the share of bootstrap resamples of the runs.",
        f"Trace: {simulation['trace']}",
    ]
    columns = [
        "epsilon",
        f"eq. {report['equation']}",
        "greedy error",
        "95% interval",
        "over the best",
        "best in",
    ]
    return Table(f"Simulated, {settings['runs']} runs each", columns, rows, notes)


def build_advantage_tables(report: AdvantageReport) -> Iterator[Table]:
    """Yield one table of advantageous probabilities for each case in `report`."""
    for case in report["cases"]:
        probabilities = {"ideal": case["ideal"], "practical": case["practical"]}
        if "learned" in case:
            probabilities["learned"] = case["learned"]
        rows = [
            [choice, other_count, *(rho[choice] for rho in probabilities.values())]
            for choice, other_count in enumerate(case["others"])
        ]
        distances = ", ".join(
            f"{pair.replace('_', ' to ')} {distance:.3f}"
            for pair, distance in case["distances"].items()
        )
        notes = [f"Distances: {distances}"]
        if case is report["cases"][-1] and not report["settings"]["noise"]:
            notes.append(f"The game has no noise, so these use s = {report['noise']:g}.")
        title = f"Advantageous probabilities at ε = {case['epsilon']:g}"
        if "agents" in case:
            title += f", the {case['agents']:,} agents greedy on choice {case['greedy_on']}"
        yield Table(
            title,
            ["choice", "others", *probabilities],
            [*rows, ["best", "", *case["best"].values()]],
            notes,
        )
