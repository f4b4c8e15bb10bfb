"""Looking up the metrics of traces."""

from collections.abc import Iterable, Sequence

from ..config.settings import Settings
from ..domains import get_domain
from ..errors import InputError, make_unknown_name_error
from ..results.trace import Metric, Trace


def list_shared_metrics(traces: Iterable[Trace]) -> list[Metric]:
    """Return the metrics that all `traces` have, in the order of the first trace's."""
    distinct_settings = {id(trace): trace.settings for trace in traces}.values()
    first_metrics, *other_metrics = (
        get_domain(settings).list_metrics(settings) for settings in distinct_settings
    )
    name_sets = [{metric.name for metric in metrics} for metrics in other_metrics]
    return [metric for metric in first_metrics if all(metric.name in names for names in name_sets)]


def find_metric(traces: Sequence[Trace], name: str | None = None) -> Metric:
    """Return a metric that all `traces` have, or raise `InputError`.

    Args:
        traces: Traces of one domain.
        name: The metric's name, with dashes or underscores. None selects the first shared metric.
    """
    metrics = {metric.name: metric for metric in list_shared_metrics(traces)}
    if not metrics:
        raise InputError("these traces have no metric in common")
    if name is None:
        return next(iter(metrics.values()))
    metric_name = name.replace("-", "_")
    if metric_name in metrics:
        return metrics[metric_name]
    has_metric = [
        any(metric.name == metric_name for metric in list_shared_metrics([trace]))
        for trace in traces
    ]
    if any(has_metric):
        trace_label = traces[has_metric.index(False)].path or "one of the traces"
        raise InputError(
            f"{trace_label} has no metric {metric_name}; specify only the traces that have it"
        )
    raise make_unknown_name_error(f"{traces[0].settings.domain} metric", name, metrics)


def get_required_variables(settings: Settings, metric_name: str | None) -> set[str]:
    """Return the variables to load to compare runs with `settings` by the metric `metric_name`.

    A `metric_name` of None selects the default metric.
    """
    domain = get_domain(settings)
    metrics = domain.list_metrics(settings)
    if metric_name:
        metrics = [metric for metric in metrics if metric.name == metric_name.replace("-", "_")]
    else:
        metrics = metrics[:1]
    return {*domain.pairing_variables, *domain.anomaly_counters}.union(
        *(metric.required_variables for metric in metrics)
    )
