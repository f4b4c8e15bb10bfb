"""The command `mal reproduce DOMAIN`."""

from pathlib import Path
from typing import Any

from ..config.settings import Settings
from ..domain import Paper
from ..domains import DOMAINS
from .options import (
    SectionedGroup,
    add_out_option,
    add_settings_options,
    execution_options,
    select_specified_options,
)

reproduce_group = SectionedGroup(
    "reproduce", help="Reproduce a paper's figures, and test its claims."
)


def _add_domain_command(schema: type[Settings], paper: Paper) -> None:
    displayed_defaults: dict[str, Any] = {
        **paper.default_overrides,
        schema.method_setting: paper.methods_help,
    }

    @reproduce_group.command(schema.domain, help=paper.help)
    @add_out_option("The directory for the trace, the figures and report.md.", required=True)
    @execution_options
    @add_settings_options(schema, **displayed_defaults)
    def run_reproduce_command(out: str, **options: Any) -> None:
        _reproduce_paper(schema, paper, out, options)


def _reproduce_paper(
    schema: type[Settings], paper: Paper, output_directory: str, options: dict[str, Any]
) -> None:
    """Run the methods of `paper` and any others in `options`, and write the report."""
    from ..atomic_io import prepare_output_path
    from ..display.reproduction import build_verdict_table
    from .session import Session, log

    session = Session(options)
    values = paper.default_overrides | schema.collect_user_values(
        **select_specified_options(options)
    )
    methods = tuple(dict.fromkeys(paper.methods + values.get(schema.method_setting, ())))
    settings = schema.from_values(values | {schema.method_setting: methods})
    if paper.check_settings:
        paper.check_settings(settings)
    report_path = Path(output_directory, "report.md")
    prepare_output_path(report_path)
    trace = session.run_with_progress(settings, f"{output_directory}/")
    claims = paper.write_report(trace, Path(output_directory))
    report = {
        "trace": str(trace.path),
        "report": str(report_path),
        "claims": [claim.to_record() for claim in claims],
    }
    session.print_report(report, [build_verdict_table(claims)])
    log.info("Wrote %s", report_path)


for _domain in DOMAINS.values():
    if _domain.paper:
        _add_domain_command(_domain.schema, _domain.paper)
