"""The command `mal rerun`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.setting_field import format_setting_value
from ..config.settings import Settings
from ..errors import MalError
from .options import SectionedCommand, jobs_option, json_option, quiet_option, reject_unused_options

if TYPE_CHECKING:
    from ..analysis.rerun import RerunReport
    from ..display.tables import Table

_MAX_LISTED_REPLICATES = 8
_VERDICT_DESCRIPTIONS = {
    "same": "the same, to the last bit",
    "retired": "not checked: its results version is retired",
    "unfinished": "not checked: no run is finished",
}


def _describe_differences(replicates_by_variable: dict[str, list[int]], replicate_name: str) -> str:
    replicates = sorted(set[int]().union(*replicates_by_variable.values()))
    replicate_list = ", ".join(map(str, replicates[:_MAX_LISTED_REPLICATES]))
    if len(replicates) > _MAX_LISTED_REPLICATES:
        replicate_list += ", ..."
    return f"other {', '.join(replicates_by_variable)} in {replicate_name} {replicate_list}"


def _build_rerun_table(report: "RerunReport", settings: Settings) -> "Table":
    from ..display.tables import Table

    rows = []
    for result in report["methods"]:
        description = _VERDICT_DESCRIPTIONS.get(result["verdict"])
        if description is None:
            description = _describe_differences(result["differing"], settings.replicate_name)
        rows.append([format_setting_value(result["method"]), result["runs"], description])
    notes = [
        f"{package} was {stored_version or 'not recorded'}, and is {current_version}."
        for package, (stored_version, current_version) in report["versions"].items()
    ]
    if not notes and not report["matches"]:
        notes = ["The versions of mal, numpy and numba are unchanged."]
    columns = [settings.method_dimension, "runs", "numbers"]
    return Table(f"{report['trace']}, run again", columns, rows, notes)


@click.command("rerun", cls=SectionedCommand)
@click.argument("trace")
@click.option(
    "--run-stored-code",
    is_flag=True,
    help="Execute the functions that the trace stores. Use this only with a trusted trace.",
)
@click.option(
    "--write-to",
    metavar="PATH",
    help="Run nothing, but extract the stored files and a config.toml into this new directory.",
)
@jobs_option
@quiet_option
@json_option
def rerun_trace(trace: str, run_stored_code: bool, write_to: str | None, **options: Any) -> None:
    """Rerun a trace from its stored inputs, and report whether the results match.

    The exit code is 1 if they differ. The trace is not modified.
    """
    from ..analysis.extract_sources import extract_stored_files
    from ..analysis.rerun import build_rerun_settings, compare_with_rerun
    from ..display.tables import Table
    from ..traces.hdf5 import read_trace
    from .session import Session

    session = Session(options)
    stored_trace = read_trace(trace)
    if write_to is not None:
        reject_unused_options(["run_stored_code", "jobs"], "--write-to runs nothing")
        paths = list(map(str, extract_stored_files(stored_trace, Path(write_to))))
        table = Table("", ["written"], [[path] for path in paths])
        return session.print_report({"trace": trace, "files": paths}, [table])
    settings = build_rerun_settings(stored_trace, run_stored_code)
    report = compare_with_rerun(stored_trace, session.run_with_progress(settings, None))
    session.print_report(report, [_build_rerun_table(report, settings)])
    if not report["matches"]:
        raise MalError(f"the numbers differ from those in {trace}")
