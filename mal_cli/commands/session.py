"""Execution and output of one command. Importing this module loads NumPy and Rich."""

import logging
from collections.abc import Iterable
from typing import Any

from ..config.settings import Settings
from ..display import terminal
from ..display.progress import show_run_progress
from ..display.tables import Table
from ..results.trace import Trace
from ..running.runner import ExecutionOptions, execute_experiment

log = logging.getLogger("mal")
log.addHandler(terminal.ConsoleLogHandler())
log.setLevel(logging.INFO)


class Session:
    """Runs experiments and prints reports according to a command's execution and output options.

    The constructor removes those options from `options`, which leaves the command's other options.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self.quiet = options.pop("quiet", False)
        self.as_json = options.pop("as_json", False)
        self.execution_options = ExecutionOptions.pop_from_options(options)
        log.setLevel(logging.ERROR if self.quiet else logging.INFO)

    def run_with_progress(self, settings: Settings, output_path: str | None) -> Trace:
        """Run the experiment `settings` with a progress display, and return its trace.

        `output_path` is the trace's file or directory. If it is None, nothing is written.
        """
        with show_run_progress(self.quiet) as progress_callback:
            return execute_experiment(
                settings, output_path, self.execution_options, progress_callback
            )

    def print_report(self, report: Any, tables: Iterable[Table]) -> None:
        """Print `report` as JSON if `--json` was specified, and otherwise print `tables`."""
        if self.as_json:
            terminal.print_json(report)
        else:
            terminal.print_tables(*tables)

    def run_and_summarise(self, settings: Settings, output_path: str) -> None:
        """Run the experiment `settings`, write its trace to `output_path`, and print a summary."""
        from ..analysis.summary import summarise
        from ..display.reports import build_summary_table

        report = summarise(self.run_with_progress(settings, output_path))
        self.print_report(report, [build_summary_table(report)])
