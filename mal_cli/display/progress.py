"""Progress displays: a live table in a terminal or notebook, and periodic lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from mal_kernels.runtime.compile_time import has_compiled_since

from ..analysis.sweep import SweepPoint
from ..config.setting_field import format_setting_value
from ..domains import get_domain
from ..results.trace import Trace
from ..running.job import Job
from ..running.runner import ProgressCallback
from .tables import Table
from .terminal import get_console, is_interactive, render_table

_REDRAW_INTERVAL_SECONDS = 0.25
_LOG_INTERVAL_SECONDS = 10.0
_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
_MAX_ROW_COUNT = 12
_NOTEBOOK_WIDTH = 100  # characters

_TableFactory = Callable[[], Table]
_LineFactory = Callable[[], str]


class _ProgressSample(NamedTuple):
    timestamp: float  # from `time.monotonic`
    fraction_done: float


class RemainingTimeEstimator:
    """Extrapolates the rate of progress since the first advance after the latest compilation."""

    def __init__(self) -> None:
        self._first_sample: _ProgressSample | None = None
        self._first_advance: _ProgressSample | None = None

    def format_estimate(self, fraction_done: float) -> str:
        """Record `fraction_done`, and return the remaining time as [H:]M:SS, or "-" if unknown."""
        if self._first_sample is None or has_compiled_since(self._first_sample.timestamp):
            self._first_sample = _ProgressSample(time.monotonic(), fraction_done)
            self._first_advance = None
        if self._first_advance is None and fraction_done > self._first_sample.fraction_done:
            self._first_advance = _ProgressSample(time.monotonic(), fraction_done)
        if fraction_done >= 1:
            return "0:00"
        if self._first_advance is None or fraction_done <= self._first_advance.fraction_done:
            return "-"
        elapsed_seconds = time.monotonic() - self._first_advance.timestamp
        fraction_gained = fraction_done - self._first_advance.fraction_done
        minutes, seconds = divmod(
            round(elapsed_seconds * (1 - fraction_done) / fraction_gained), 60
        )
        hours, minutes = divmod(minutes, 60)
        return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def compute_finite_mean(values: Any) -> float | None:
    """Return the mean of the finite elements of the array `values`, or None if there are none."""
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean(dtype=float)) if len(finite_values) else None


def format_sparkline(values: list[float | None]) -> str:
    """Return one bar for each of `values` that is not None, padded to `len(values)` characters."""
    numbers = [value for value in values if value is not None]
    low, high = min(numbers, default=0.0), max(numbers, default=0.0)
    levels = ((number - low) / (high - low or 1) for number in numbers)
    bars = (_SPARKLINE_BARS[round(level * (len(_SPARKLINE_BARS) - 1))] for level in levels)
    return "".join(bars).ljust(len(values))


@contextmanager
def _open_terminal_display() -> Iterator[Callable[[Table], None]]:
    """Yield a function that redraws a table on stderr. The table is erased on exit."""
    from rich.live import Live

    console = get_console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda table: live.update(render_table(table, console.width), refresh=True)


@contextmanager
def _open_notebook_display() -> Iterator[Callable[[Table], None]]:
    """Yield a function that redraws a table in one cell output, which is cleared on exit.

    Rich's `Live` is not used because it requires ipywidgets in a notebook.
    """
    from IPython.display import display
    from rich.console import Console

    display_handle = display({"text/plain": ""}, raw=True, display_id=True)
    console = Console(force_jupyter=False, color_system=None, width=_NOTEBOOK_WIDTH)

    def draw_table(table: Table) -> None:
        with console.capture() as capture:
            console.print(render_table(table, console.width))
        display_handle.update({"text/plain": capture.get()}, raw=True)

    try:
        yield draw_table
    finally:
        display_handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _open_display(quiet: bool) -> Iterator[Callable[[_TableFactory, _LineFactory], None]]:
    """Yield a rate-limited update function that takes factories of the table and the log line."""
    console = get_console(stderr=True)
    last_output_time = time.monotonic()
    if quiet:
        yield lambda build_table, format_line: None
        return
    if not is_interactive():

        def log_progress(build_table: _TableFactory, format_line: _LineFactory) -> None:
            nonlocal last_output_time
            line = format_line()  # on every call, because it updates the time estimate
            if time.monotonic() - last_output_time >= _LOG_INTERVAL_SECONDS:
                console.print(line, soft_wrap=True)
                last_output_time = time.monotonic()

        yield log_progress
        return

    open_live_display = _open_notebook_display if console.is_jupyter else _open_terminal_display
    with open_live_display() as draw_table:

        def draw_progress(build_table: _TableFactory, format_line: _LineFactory) -> None:
            nonlocal last_output_time
            if time.monotonic() - last_output_time >= _REDRAW_INTERVAL_SECONDS:
                draw_table(build_table())
                last_output_time = time.monotonic()

        yield draw_progress


@contextmanager
def show_run_progress(quiet: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that displays an experiment's progress, unless `quiet`.

    The table has one row per method, with the mean number of iterations that its runs completed.
    """
    total_estimator = RemainingTimeEstimator()
    method_estimators: dict[int, RemainingTimeEstimator] = {}

    def build_table(trace: Trace) -> Table:
        settings = trace.settings
        domain = get_domain(settings)
        rows = []
        for method_index, method in enumerate(settings.methods[:_MAX_ROW_COUNT]):
            mean_iterations = trace["done"][method_index].mean()
            estimator = method_estimators.setdefault(method_index, RemainingTimeEstimator())
            remaining_time = estimator.format_estimate(mean_iterations / settings.iteration_count)
            rows.append(
                {
                    settings.method_dimension: format_setting_value(method),
                    settings.iteration_name: int(mean_iterations),
                    **domain.get_progress_cells(trace, method_index),
                    "left": remaining_time,
                }
            )
        return Table("", list(rows[0]), [list(row.values()) for row in rows])

    def format_line(trace: Trace) -> str:
        return f"{trace.progress:.0%} done, {total_estimator.format_estimate(trace.progress)} left"

    with _open_display(quiet) as update_display:

        def report_progress(job: Job) -> None:
            if trace := job.trace:
                update_display(lambda: build_table(trace), lambda: format_line(trace))

        yield report_progress


@contextmanager
def show_sweep_progress(points: list[SweepPoint], quiet: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that displays the progress of a sweep over `points`, unless `quiet`.

    The table has the totals as its title, and one row per running point.
    """
    labels_by_path = {point.path: point.label for point in points}
    estimator = RemainingTimeEstimator()
    progress_by_job: dict[Job, float] = {}
    point_counts = dict(done=0, failed=0, skipped=0)

    def format_line() -> str:
        work_done = point_counts["done"] + point_counts["failed"] + sum(progress_by_job.values())
        total_work = max(len(points) - point_counts["skipped"], 1)
        remaining_time = estimator.format_estimate(work_done / total_work)
        failures = f", {point_counts['failed']} failed" if point_counts["failed"] else ""
        done_count = point_counts["done"] + point_counts["skipped"]
        return f"{done_count} of {len(points)} points done{failures}, {remaining_time} left"

    def build_table() -> Table:
        rows = [
            [labels_by_path.get(job.path or points[0].path), f"{fraction_done:.0%}"]
            for job, fraction_done in progress_by_job.items()
        ]
        return Table(format_line(), ["point", "progress"], rows[:_MAX_ROW_COUNT])

    with _open_display(quiet) as update_display:

        def report_progress(job: Job) -> None:
            if job.is_closed:
                progress_by_job.pop(job, None)
                if job.error:
                    point_counts["failed"] += 1
                elif job.initial_progress == 1:  # its trace was already complete
                    point_counts["skipped"] += 1
                else:
                    point_counts["done"] += 1
            elif job.trace:
                progress_by_job[job] = job.trace.progress
            update_display(build_table, format_line)

        yield report_progress
