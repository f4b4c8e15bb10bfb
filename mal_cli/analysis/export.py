"""Export of results as rows in long format, with the settings as columns."""

from collections.abc import Iterator
from typing import Any

from ..results.trace import Array, get_curve_iterations
from .dataframe import build_run_table, list_setting_columns
from .metrics import list_shared_metrics
from .study import Study


def _generate_curve_rows(study: Study, selected_metric_only: bool) -> Iterator[list[Any]]:
    """Yield a header, then a row for each curve point of each run.

    Only the settings that vary get a column, because there may be millions of rows.
    """
    key_columns = build_run_table(study, study.differing_settings).drop(columns=study.metric.name)
    if selected_metric_only:
        metrics = [study.metric]
    else:
        metrics = list_shared_metrics(run.trace for run in study.runs)
    yield [*key_columns.columns, study.schema.iteration_name, *(metric.name for metric in metrics)]
    curves_by_trace: dict[int, list[Array]] = {}
    for row_key, run in zip(key_columns.itertuples(index=False), study.runs, strict=True):
        if id(run.trace) not in curves_by_trace:
            curves_by_trace[id(run.trace)] = [
                metric.compute_curves(run.trace) for metric in metrics
            ]
        run_curves = (curves[run.key].tolist() for curves in curves_by_trace[id(run.trace)])
        for point in zip(get_curve_iterations(run.trace).tolist(), *run_curves, strict=True):
            yield [*row_key, *point]


def generate_export_rows(
    study: Study, include_curves: bool, selected_metric_only: bool
) -> Iterator[list[Any]]:
    """Yield a header, then the data rows.

    Args:
        study: The runs to export.
        include_curves: Yield a row for each curve point of each run, not one for each run.
        selected_metric_only: Export only the study's metric, not every metric.
    """
    if include_curves:
        yield from _generate_curve_rows(study, selected_metric_only)
    else:
        table = build_run_table(
            study, list_setting_columns(study), all_metrics=not selected_metric_only
        )
        yield list(table.columns)
        yield from map(list, table.itertuples(index=False))
