"""The command `mal tune DOMAIN`."""

from typing import Any

import click

from ..domain import Domain
from ..domains import DOMAINS
from .options import (
    SectionedGroup,
    add_out_option,
    add_settings_options,
    execution_options,
    format_metric_names,
    scheduler_option,
    select_specified_options,
)

tune_group = SectionedGroup(
    "tune", help="Tune each method with the same budget, and test the best settings."
)


def _add_domain_command(domain: Domain) -> None:
    schema = domain.schema
    method_setting_name = domain.tuned_setting or schema.method_setting
    default_ranges = ", ".join(
        f"{name.replace('_', '-')}={setting.search_range}"
        for name, setting in schema.get_declarations().items()
        if setting.search_range
    )
    displayed_defaults: dict[str, Any] = {f"{schema.replicate_name}s": "64 in the test"}

    @tune_group.command(domain.name, short_help=f"Tune each --{method_setting_name}.")
    @click.option(
        "--search",
        metavar="NAME=RANGE",
        multiple=True,
        help="The search range of a setting or param.NAME: log:A:B, lin:A:B or V1,V2.  "
        f"[default: {default_ranges}]",
    )
    @click.option(
        "--trials",
        metavar="N",
        default="150",
        show_default=True,
        help="The number of candidates per method.",
    )
    @click.option(
        "--metric", metavar="NAME", help=f"The metric to optimise: {format_metric_names(domain)}."
    )
    @add_out_option("The directory for the best settings and their test runs.", default="tuned")
    @scheduler_option
    @execution_options
    @add_settings_options(schema, **displayed_defaults)
    def run_tune_command(
        search: tuple[str, ...], trials: str, metric: str | None, out: str, **options: Any
    ) -> None:
        """Search each method's settings, then test the best candidates on held-out runs.

        A setting that you specify is fixed. The first method is the baseline. Repeating the
        command resumes an unfinished search.
        """
        from ..analysis.tune import tune_methods
        from ..display import reports
        from ..display.progress import show_sweep_progress
        from ..display.tuning import build_tuning_table
        from .session import Session

        session = Session(options)
        study, report = tune_methods(
            domain,
            schema.collect_user_values(**select_specified_options(options)),
            search,
            trials,
            metric,
            out,
            session.execution_options,
            lambda points: show_sweep_progress(points, session.quiet),
        )
        comparison_tables = reports.generate_comparison_tables(study, report["comparison"])
        session.print_report(report, [build_tuning_table(report), *comparison_tables])


for _domain in DOMAINS.values():
    _add_domain_command(_domain)
