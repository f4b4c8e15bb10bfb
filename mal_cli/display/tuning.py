"""The table of the settings that `mal tune` selected."""

from typing import TYPE_CHECKING

from ..config.setting_field import format_setting_key, format_setting_value
from .tables import Table

if TYPE_CHECKING:
    from ..analysis.tune import TuningReport


def build_tuning_table(report: "TuningReport") -> Table:
    """Return a row for every tuned setting in `report`, by method and decreasing importance."""
    rows = []
    notes = ["Importance: the share of the variance in the predicted ranks that it explains."]
    for winner in report["winners"]:
        results = winner["settings"]
        for name, result in sorted(results.items(), key=lambda item: -(item[1]["importance"] or 0)):
            value, importance = result["value"], result["importance"]
            rows.append(
                [
                    winner["method"],
                    format_setting_key(name),
                    None if value is None else format_setting_value(value),
                    result["range"],
                    None if importance is None else f"{importance:.0%}",
                    "at the edge" if result["at_edge"] else "",
                ]
            )
        outcome = f"the best of {winner['candidates']} candidates in {winner['search_runs']} runs"
        if winner["is_start"]:
            outcome += " is the starting point"
        notes.append(f"{winner['config']}: {outcome if results else 'nothing to search'}.")
        notes += [
            f"Ranked last, since it failed: {failure['candidate']}: {failure['error']}"
            for failure in winner["failed"]
        ]
    if any(row[-1] for row in rows):
        notes.append("At the edge: a better value may lie beyond; widen the range with --search.")
    if shared_inputs := report["not_held_out"]:
        notes.append(f"The test shares {shared_inputs} with the search; every random draw is new.")
    columns = [report["tuned"], "setting", "winner", "range", "importance", ""]
    return Table("Tuned settings", columns, rows, notes)
