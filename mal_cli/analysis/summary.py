"""Summarising a trace's results, in the form that `--json` prints."""

import numpy as np

from ..domains import get_domain
from ..results.summary import Summary, TraceDescription
from ..results.trace import Array, Trace
from .metrics import list_shared_metrics
from .statistics import estimate_mean, to_finite_float


def compute_result_columns(trace: Trace) -> dict[str, Array]:
    """Return the final metrics and the extra columns of `trace`, as arrays [method, replicate]."""
    final_values = {
        metric.name: metric.compute_final_values(trace) for metric in list_shared_metrics([trace])
    }
    return final_values | get_domain(trace.settings).get_extra_columns(trace)


def get_anomaly_counts(trace: Trace) -> dict[str, Array]:
    """Return the anomaly counters that `trace` contains, as arrays [method, replicate]."""
    counter_names = get_domain(trace.settings).anomaly_counters
    return {name: trace[name] for name in counter_names if name in trace.arrays}


def describe_trace(trace: Trace) -> TraceDescription:
    """Return the path, progress, library versions and settings of `trace`."""
    return {
        "trace": None if trace.path is None else str(trace.path),
        "domain": trace.settings.domain,
        "complete": trace.complete,
        "progress": trace.progress,
        "numpy_version": trace.numpy_version,
        "numba_version": trace.numba_version,
        "settings": trace.settings.to_record() | trace.retired_settings,
    }


def summarise(trace: Trace) -> Summary:
    """Return the metrics of each started run, and each method's means and confidence intervals.

    The means and intervals include only finished runs.

    Args:
        trace: The result of `load`, or of a function that runs an experiment.

    Returns:
        The object that `mal show --json` prints.

    >>> import mal_cli as mal
    >>> mal.summarise(mal.play(steps=20, runs=3))["summary"][0]["runs"]
    3
    """
    settings, done = trace.settings, trace["done"]
    domain = get_domain(settings)
    columns, counters = compute_result_columns(trace), get_anomaly_counts(trace)
    bounds = {metric.name: metric.bounds for metric in list_shared_metrics([trace])}
    run_rows, method_rows = [], []
    for method_index, method_fields in enumerate(map(settings.get_method_record, settings.methods)):
        for replicate_index in np.flatnonzero(done[method_index]).tolist():
            key = method_index, replicate_index
            run_rows.append(
                method_fields
                | {settings.replicate_name: settings.replicates[replicate_index]}
                | {name: to_finite_float(values[key]) for name, values in columns.items()}
                | {name: int(values[key]) for name, values in counters.items()}
                | {f"{settings.iteration_name}s": int(done[key])}
            )
        is_finished = done[method_index] == settings.iteration_count
        method_rows.append(
            method_fields
            | {"runs": int(is_finished.sum())}
            | {
                name: estimate_mean(
                    columns[name][method_index, is_finished], bounds[name]
                ).to_record()
                for name in domain.summary_metrics or bounds
                if name in bounds
            }
            | {name: int(values[method_index].sum()) for name, values in counters.items()}
        )
    return domain.extend_summary(
        {**describe_trace(trace), "runs": run_rows, "summary": method_rows}
    )
