"""Output of `mal reproduce`: tables of a paper's claims, figures and report.md."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from ..analysis.claims import Claim
from ..atomic_io import write_atomically
from ..config.params import is_param
from ..config.setting_field import format_option_name, format_setting_value
from ..results.trace import Trace
from .figure_layout import save_figure
from .tables import Table, escape_markdown, format_markdown, make_estimate_cells


def build_verdict_table(claims: Iterable[Claim]) -> Table:
    """Return a table with the text and verdict of each of `claims`."""
    return Table("", ["claim", "verdict"], [[claim.text, claim.verdict] for claim in claims])


def build_effects_table(title: str, claims: Iterable[Claim], notes: list[str]) -> Table:
    """Return a table with `title` and `notes`, and one row per statistical test of `claims`."""
    notes = [*notes, "The intervals have a joint confidence of 95%."]
    rows = [
        [
            claim.text if test_index == 0 else "",
            test.measure,
            *make_estimate_cells(test.effect.to_record()),
            claim.verdict if test_index == 0 else "",
        ]
        for claim in claims
        for test_index, test in enumerate(claim.tests)
    ]
    return Table(title, ["claim", "measure", "effect", "interval", "verdict"], rows, notes)


def write_report(
    output_directory: Path,
    heading: str,
    trace: Trace,
    tables: list[Table],
    figures: dict[str, tuple[str, Figure]],
) -> None:
    """Write report.md, and every figure as PNG and PDF.

    Args:
        output_directory: The directory for the files.
        heading: The report's title.
        trace: The source of the results. The report lists its non-default settings.
        tables: The tables, which precede the figures.
        figures: The caption and figure for each file name stem.
    """
    settings = trace.settings
    defaults = settings.get_defaults()
    overrides = [
        f"{format_option_name(name)}{'=' if is_param(name) else ' '}{format_setting_value(value)}"
        for name, value in settings.expand_params(settings.get_values()).items()
        if value != defaults.get(name) and name != settings.method_setting
    ]
    trace_name = trace.path.name if trace.path else ""
    provenance = (
        f"From {trace_name}. Settings other than the defaults: {' '.join(overrides) or 'none'}."
    )
    sections = [f"# {heading}\n", escape_markdown(provenance) + "\n", *map(format_markdown, tables)]
    for stem, (caption, figure) in figures.items():
        for suffix in "png", "pdf":
            save_figure(figure, output_directory / f"{stem}.{suffix}")
        sections.append(f"![{caption}]({stem}.png)\n\n{caption}.\n")
    write_atomically(output_directory / "report.md", "\n".join(sections).encode())
