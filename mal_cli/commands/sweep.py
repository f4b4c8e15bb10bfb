"""The command `mal sweep DOMAIN`."""

from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import click

from ..config.settings import Settings
from ..domains import DOMAINS
from ..errors import MalError
from .options import (
    SectionedGroup,
    add_out_option,
    add_settings_options,
    execution_options,
    scheduler_option,
    select_specified_options,
)

if TYPE_CHECKING:
    from ..analysis.compare import Comparison


class SweepReport(TypedDict):
    """The output of `mal sweep --json`."""

    traces: list[str]
    points: NotRequired[list[dict[str, str]]]
    failed: NotRequired[list[dict[str, str]]]
    comparison: NotRequired["Comparison"]


sweep_group = SectionedGroup("sweep", help="Run a grid of settings, with one trace per point.")


def _add_domain_command(schema: type[Settings]) -> None:
    @sweep_group.command(schema.domain, short_help=f"Run a grid of {schema.domain} experiments.")
    @click.option(
        "--vary",
        metavar="NAME=V1,V2",
        multiple=True,
        help="An axis of the grid. Slashes separate the items of a list value; "
        "ranges are lin:A:B:N and log:A:B:N.",
    )
    @add_out_option("The output directory for the traces.", default="runs")
    @click.option("--dry-run", is_flag=True, help="List each point as done, partial or missing.")
    @click.option(
        "--shard", metavar="I/N", help="Run only every N-th point, starting at index I (from 0)."
    )
    @scheduler_option
    @execution_options
    @add_settings_options(schema)
    def run_sweep_command(
        vary: tuple[str, ...],
        out: str,
        dry_run: bool,
        shard: str | None,
        config: str | None,
        **options: Any,
    ) -> None:
        """Run every point of a grid. Repeating the command resumes the unfinished points.

        A --config file may also define the grid, in a [vary] table.
        """
        from ..analysis import grid, sweep
        from ..analysis.compare import compare_groups
        from ..analysis.groups import build_study
        from ..display import reports
        from ..display.progress import show_sweep_progress
        from ..display.tables import Table
        from .session import Session, log

        session = Session(options)
        points = grid.plan_grid(schema, vary, config, select_specified_options(options), out)
        sweep.check_point_resources(points, session.execution_options)
        points = sweep.probe_points(points if shard is None else sweep.select_shard(points, shard))
        report: SweepReport = {"traces": [str(point.path) for point in points]}
        if dry_run:
            rows = [[point.label, point.get_status()] for point in points]
            report["points"] = [dict(point=label, state=state) for label, state in rows]
            return session.print_report(report, [Table("", ["point", "state"], rows)])

        with show_sweep_progress(points, session.quiet) as progress_callback:
            failures = sweep.run_points(points, session.execution_options, progress_callback)
        report["failed"] = [
            dict(point=label, error=str(error)) for label, error in failures.items()
        ]
        finished_paths = [point.path for point in points if point.label not in failures]
        tables = []
        if shard is not None:
            log.info(
                "Shard %s: %d of its %d points are done.", shard, len(finished_paths), len(points)
            )
        elif finished_paths:
            study = build_study(finished_paths)
            report["comparison"] = compare_groups(study)
            tables = list(reports.generate_comparison_tables(study, report["comparison"]))
        session.print_report(report, tables)
        log.info("The traces are in %s.", out)
        for label, error in failures.items():
            log.error("%s failed: %s", label, error if isinstance(error, MalError) else repr(error))
        if failures:
            raise MalError(f"{len(failures)} of {len(points)} points failed")


for _domain in DOMAINS.values():
    _add_domain_command(_domain.schema)
