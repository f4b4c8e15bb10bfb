"""Export of a comparison as LaTeX, Markdown, CSV or JSON."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis.compare import Comparison, find_significantly_best
from ..analysis.study import Study
from ..atomic_io import check_output_format, write_atomically
from . import reports, tables
from .tables import MeanWithInterval, Table

log = logging.getLogger("mal")

_FORMATS_BY_SUFFIX = {"tex": "latex", "md": "markdown", "csv": "csv", "json": "json"}
_LAST_PDFLATEX_CHARACTER = "\u017f"  # the end of the Latin Extended-A block


def _build_publication_table(study: Study, report: Comparison, has_threshold: bool) -> Table:
    """Return `report` as a single table.

    With a baseline, the test's columns replace the IQM and AUC, and also the threshold crossing
    unless `has_threshold`.
    """
    bold_flags = find_significantly_best(study)
    has_baseline = bool(report["baseline"])
    key_columns, key_rows = reports.build_key_columns(study)
    statistic_keys = {} if has_baseline else {"IQM": "iqm", "AUC": "auc"}
    if has_threshold or not has_baseline:
        statistic_keys["reaches"] = "to_threshold"
    columns = [*key_columns, "runs", study.metric_label, *statistic_keys]

    rows = []
    for key_cells, group, is_bold in zip(key_rows, report["groups"], bold_flags, strict=True):
        mean = MeanWithInterval(group["mean"], group["low"], group["high"], is_bold)
        row = [*key_cells, group["runs"], mean, *map(group.get, statistic_keys.values())]
        if has_baseline:
            if difference := group.get("difference"):
                row.append(
                    MeanWithInterval(difference["mean"], difference["low"], difference["high"])
                )
            else:
                row.append(None)
            row.append(reports.format_verdict(group, is_brief=True))
        rows.append(row)

    notes = [
        "Means with 95% intervals.",
        "Bold: better than every other row of its task and budget, jointly at 95%"
        + ("." if any(bold_flags) else "; no row is."),
    ]
    if not has_baseline:
        notes.append(reports.STATISTICS_NOTE)
    if "reaches" in statistic_keys:
        notes.append(reports.format_threshold_note(study, report))
    notes += reports.generate_group_notes(study, report)
    if has_baseline:
        columns += ["difference", "verdict"]
        if any(0 < group.get("pairs", 0) < group["runs"] for group in report["groups"]):
            notes.append("Differences use only the runs that are paired with the baseline's.")
        notes += reports.generate_significance_notes(report)
    return Table(reports.format_comparison_title(study), columns, rows, notes)


def format_report(
    output_format: str, report: Any, table: Table, csv_rows: Sequence[Sequence[Any]]
) -> str:
    """Return the text of a report in one format.

    Args:
        output_format: "json", "csv", "markdown" or "latex".
        report: The content for JSON.
        table: The content for Markdown and LaTeX.
        csv_rows: The content for CSV, including the header.
    """
    if output_format == "json":
        return json.dumps(report, allow_nan=False) + "\n"
    if output_format == "csv":
        return tables.format_csv(csv_rows)
    if output_format == "markdown":
        return tables.format_markdown(table)
    source = tables.format_latex(table)
    if unsupported := dict.fromkeys(char for char in source if char > _LAST_PDFLATEX_CHARACTER):
        log.warning(
            "pdflatex can't typeset %s; use a Unicode engine such as LuaLaTeX.",
            "".join(unsupported),
        )
    return source


def infer_output_format(output_path: str | os.PathLike[str]) -> str:
    """Return the format that the suffix of `output_path` selects, or raise `InputError`."""
    return _FORMATS_BY_SUFFIX[check_output_format(output_path, tuple(_FORMATS_BY_SUFFIX))]


def format_comparison(
    output_format: str, study: Study, report: Comparison, has_threshold: bool
) -> str:
    """Return `report`, the comparison of `study`, as text in `output_format`.

    `has_threshold` is whether the user specified a threshold.
    """
    if output_format in ("latex", "markdown"):
        table = _build_publication_table(study, report, has_threshold)
    else:
        table = Table("", [], [])
    csv_rows = list(reports.generate_comparison_csv_rows(study, report))
    return format_report(output_format, report, table, csv_rows)


def write_text_file(content: str, output_path: str | os.PathLike[str]) -> None:
    """Write `content` atomically to `output_path` as UTF-8."""
    write_atomically(Path(output_path), content.encode())
