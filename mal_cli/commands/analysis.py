"""The commands `mal show`, `mal compare`, `mal plot` and `mal export`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from ..config.validators import FloatRange
from ..errors import InputError
from .options import (
    SectionedCommand,
    add_out_option,
    figure_options,
    format_help_by_domain,
    json_option,
    label_options,
    selection_options,
)


@click.command("show", cls=SectionedCommand)
@click.argument("traces", metavar="TRACE...", nargs=-1, required=True)
@json_option
def show_traces(traces: tuple[str, ...], **options: Any) -> None:
    """Print a trace's settings and summary.

    Several traces, or a directory of traces, are listed by the settings that differ.
    """
    from ..analysis.summary import describe_trace, summarise
    from ..display import reports
    from ..traces import hdf5, store
    from .session import Session

    session = Session(options)
    if len(traces) == 1 and not os.path.isdir(traces[0]):
        report = summarise(hdf5.read_trace(traces[0]))
        tables = [reports.build_settings_table(report), reports.build_summary_table(report)]
        session.print_report(report, tables)
    else:
        loaded_traces = store.read_traces(traces, ())
        listing = {"traces": list(map(describe_trace, loaded_traces))}
        session.print_report(listing, reports.generate_listing_tables(loaded_traces))


@click.command("compare", cls=SectionedCommand)
@selection_options
@click.option(
    "--baseline",
    metavar="NAME=VALUE",
    multiple=True,
    help="The runs that the others are tested against. "
    "NAME= is optional for a value of the repeatable setting.",
)
@click.option(
    "--threshold",
    metavar="X",
    help="The metric value whose first crossing is reported.  [default: the worst final mean]",
)
@click.option(
    "--per-world", is_flag=True, help="Print one row per world or run, and one column per group."
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown", "latex"]),
    help="[default: table, or inferred from the suffix of --out]",
)
@add_out_option("A .tex, .md, .csv or .json file.  [default: standard output]")
@json_option
@label_options
def compare_traces(
    traces: tuple[str, ...],
    metric: str | None,
    where: tuple[str, ...],
    baseline: tuple[str, ...],
    threshold: str | None,
    per_world: bool,
    output_format: str | None,
    out: str | None,
    as_json: bool,
    **label_arguments: Any,
) -> None:
    """Compare the runs in traces or directories, with confidence intervals.

    Runs are grouped by the settings that differ. Seeds and worlds are replicates.
    """
    from ..analysis.compare import build_replicate_report, compare_groups
    from ..analysis.groups import build_study
    from ..analysis.labels import apply_labels
    from ..display import reports, table_export
    from ..traces.inputs import check_outputs
    from .session import Session, log

    if per_world and (baseline or threshold):
        raise InputError("--per-world lists runs, so it takes no --baseline or --threshold")
    threshold_value = None
    if threshold is not None:
        threshold_value = FloatRange(-1e300, 1e300).parse_named_value(threshold, "--threshold")
    if as_json:
        output_format = "json"
    if out:
        suffix_format = table_export.infer_output_format(out)
        if output_format not in (None, suffix_format):
            raise InputError(f"the suffix of --out {out} does not match the format {output_format}")
        output_format = suffix_format
    output_format = output_format or "table"
    session = Session({"as_json": output_format == "json" and not out})
    study = apply_labels(build_study(traces, metric, where), **label_arguments)
    check_outputs([out], study.traces)
    is_console_output = output_format in ("table", "json") and not out
    if per_world:
        replicate_report = build_replicate_report(study)
        table = reports.build_replicate_table(study, replicate_report)
        if is_console_output:
            return session.print_report(replicate_report, [table])
        csv_rows = [table.columns, *table.rows[:-1]]  # without the row of means
        content = table_export.format_report(output_format, replicate_report, table, csv_rows)
    else:
        report = compare_groups(study, baseline, threshold_value)
        if is_console_output:
            return session.print_report(report, reports.generate_comparison_tables(study, report))
        content = table_export.format_comparison(
            output_format, study, report, threshold is not None
        )
    if out:
        table_export.write_text_file(content, out)
        log.info("Wrote %s", out)
    else:
        print(content, end="")


@click.command("plot", cls=SectionedCommand)
@selection_options
@add_out_option("The figure: a .png, .svg or .pdf file.", required=True)
@click.option(
    "--kind", metavar="NAME", help=format_help_by_domain(lambda domain: domain.plot_kinds_help)
)
@click.option("--x", metavar="SETTING", help="Plot the final result against this setting.")
@click.option(
    "--y",
    metavar="SETTING",
    help="Plot a heat map against --x and this setting, marking the best --x in each row.",
)
@label_options
@figure_options
def write_plot(out: str, **options: Any) -> None:
    """Plot the runs in traces or directories."""
    from ..atomic_io import check_output_format
    from ..display.plot_selection import plot_traces
    from .session import log

    check_output_format(out)  # rejects an unsupported suffix before any trace is read
    plot_traces(out=out, **options)
    log.info("Wrote %s", out)


@click.command("export", cls=SectionedCommand)
@selection_options
@click.option(
    "--curves", is_flag=True, help="Write one row per generation or step, not only final results."
)
@add_out_option("A .csv file.  [default: standard output]")
def export_traces(
    traces: tuple[str, ...],
    metric: str | None,
    where: tuple[str, ...],
    curves: bool,
    out: str | None,
) -> None:
    """Write results as tidy CSV, with the settings as columns."""
    from ..analysis.export import generate_export_rows
    from ..analysis.groups import build_study
    from ..atomic_io import check_output_format, write_atomically
    from ..display.tables import format_csv, write_csv
    from ..traces.inputs import check_outputs
    from .session import log

    study = build_study(traces, metric, where, load_all_arrays=metric is None)
    check_outputs([out], study.traces)
    rows = generate_export_rows(study, curves, selected_metric_only=metric is not None)
    if out:
        check_output_format(out, ("csv",))
        write_atomically(Path(out), format_csv(rows).encode())
        log.info("Wrote %s", out)
    else:
        write_csv(rows, sys.stdout)
