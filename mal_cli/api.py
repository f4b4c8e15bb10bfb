"""The domain-independent Python interface. Domain-specific functions are in `DOMAIN/api.py`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .analysis.groups import build_study
from .config.settings import Settings
from .results.trace import Trace
from .running.runner import ExecutionOptions, execute_experiment
from .traces.hdf5 import read_trace
from .traces.inputs import check_outputs

if TYPE_CHECKING:
    from pandas import DataFrame

    from .analysis.compare import Comparison

PathArgument = str | os.PathLike[str]


def run_from_keywords(
    schema: type[Settings],
    out: PathArgument | None,
    preset: str | None,
    config: PathArgument | None,
    options: dict[str, Any],
) -> Trace:
    """Run an experiment and return its trace.

    Args:
        schema: The domain's settings class.
        out: The trace's file or directory. If it is None, nothing is written.
        preset: The name of the base settings.
        config: A TOML file of settings.
        options: Settings, execution options and `quiet`. The latter two are removed from it.
    """
    from .display.progress import show_run_progress
    from .display.terminal import is_interactive

    execution = ExecutionOptions.pop_from_options(options, config)
    quiet = options.pop("quiet", False)
    preset_option = {} if preset is None else {"preset": preset}
    settings = schema.from_options(config, **preset_option, **options)
    with show_run_progress(quiet or not is_interactive()) as progress_callback:
        return execute_experiment(settings, out, execution, progress_callback)


def _to_list(items: str | Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


def _format_label_arguments(label: str | Iterable[str] | Mapping[Any, str]) -> list[str]:
    if isinstance(label, Mapping):
        return [f"{key}={value}" for key, value in label.items()]
    return _to_list(label)


def _format_order_arguments(order: str | Iterable[Any]) -> list[str]:
    return [order] if isinstance(order, str) else list(map(str, order))


def load(path: PathArgument) -> Trace:
    """Read a trace. Code that it stores is not executed.

    Args:
        path: The trace's file.

    Returns:
        The trace's settings and arrays. `trace.dims[name]` names the axes of `trace[name]`.

    >>> import mal_cli as mal
    >>> _ = mal.play(runs=3, steps=20, out="first.h5")
    >>> mal.load("first.h5").settings.steps
    20
    """
    return read_trace(path)


def table(
    *traces: Trace | PathArgument, metric: str | None = None, where: str | Iterable[str] = ()
) -> "DataFrame":
    """Return a data frame with one row per run, with its settings and final results.

    Args:
        *traces: Traces, trace files, or directories of trace files.
        metric: The only metric to include; by default all metrics.
        where: Conditions such as "seed=0,1", all of which a run must satisfy.

    Returns:
        The columns of `mal export`. A setting that a run does not use is a missing value.

    >>> import mal_cli as mal
    >>> mal.table(mal.play(epsilon=[0.01, 0.1], runs=2, steps=20))["epsilon"].tolist()
    [0.01, 0.01, 0.1, 0.1]
    """
    from .analysis.dataframe import build_dataframe

    return build_dataframe(
        build_study(traces, metric, _to_list(where), load_all_arrays=metric is None), metric is None
    )


def compare(
    *traces: Trace | PathArgument,
    metric: str | None = None,
    where: str | Iterable[str] = (),
    baseline: str | Iterable[str] = (),
    threshold: float | None = None,
    label: str | Iterable[str] | Mapping[Any, str] = (),
    order: str | Iterable[Any] = (),
    math: bool = False,
    out: PathArgument | None = None,
) -> "Comparison":
    """Group runs by the settings that differ, and estimate every group's mean and interval.

    Args:
        *traces: Traces, trace files, or directories of trace files.
        metric: The name of the metric; by default the domain's first metric.
        where: Conditions such as "seed=0,1", all of which a run must satisfy.
        baseline: NAME=VALUE of the runs that the others are tested against.
        threshold: The value whose first crossing is reported; by default the worst final mean.
        label: Display names, such as {"global": "G", "size=15": "Small", "score": "Return"}.
        order: The values to list first, such as ["critic", "global"] or "size=30,15".
        math: Whether to typeset $...$ in labels as mathematics.
        out: A .tex, .md, .csv or .json file to write the table to.

    Returns:
        The report that `mal compare --json` prints.

    >>> import mal_cli as mal
    >>> traces = [mal.play(alpha=alpha, runs=4, steps=20) for alpha in (0.1, 0.3)]
    >>> mal.compare(*traces, baseline="alpha=0.1")["groups"][1]["pairs"]
    4
    """
    from .analysis.compare import compare_groups
    from .analysis.labels import apply_labels
    from .display import table_export

    study = build_study(traces, metric, _to_list(where))
    study = apply_labels(
        study, _format_label_arguments(label), _format_order_arguments(order), math
    )
    check_outputs([out], study.traces)
    report = compare_groups(study, _to_list(baseline), threshold)
    if out is not None:
        output_format = table_export.infer_output_format(out)
        content = table_export.format_comparison(
            output_format, study, report, threshold is not None
        )
        table_export.write_text_file(content, out)
    return report


def plot(
    *traces: Trace | PathArgument,
    kind: str | None = None,
    metric: str | None = None,
    where: str | Iterable[str] = (),
    x: str | None = None,
    y: str | None = None,
    label: str | Iterable[str] | Mapping[Any, str] = (),
    order: str | Iterable[Any] = (),
    math: bool = False,
    size: str | Sequence[float] | None = None,
    panels: str | None = None,
    log: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    smooth: int | None = None,
    ax: Any = None,
    out: PathArgument | None = None,
) -> Any:
    """Plot the runs in `traces`.

    Args:
        *traces: Traces, trace files, or directories of trace files.
        metric: The name of the metric; by default the domain's first metric.
        where: Conditions such as "seed=0,1", all of which a run must satisfy.
        kind: "curves", or another of the kinds that `mal plot --help` lists.
        x: A setting to plot the final result against.
        y: A second setting, for a heat map.
        label: Display names, such as {"global": "G", "size=15": "Small", "score": "Return"}.
        order: The values to list first, such as ["critic", "global"] or "size=30,15".
        math: Whether to typeset $...$ in labels as mathematics.
        size: Width and height in inches, including the legend.
        panels: A setting to draw one panel per value of.
        log: The logarithmic axes: "x", "y", "xy" or "none".
        title: The figure's title.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        smooth: The window of a moving average over every run, in generations or steps.
        ax: Existing Matplotlib axes to draw on, one per panel.
        out: A .png, .svg or .pdf file to write the figure to.

    Returns:
        The Matplotlib figure that `mal plot` writes, or `ax` if it was specified.

    >>> import mal_cli as mal
    >>> mal.plot(mal.play(runs=3, steps=20), kind="curves").axes[0].get_xlabel()
    'step'
    """
    from .display.plot_selection import plot_traces

    figure: Any = plot_traces(
        traces,
        kind,
        metric,
        _to_list(where),
        x,
        y,
        label=_format_label_arguments(label),
        order=_format_order_arguments(order),
        math=math,
        size=size,
        panels=panels,
        log=log,
        title=title,
        xlabel=xlabel,
        ylabel=ylabel,
        smooth=smooth,
        ax=ax,
        out=out,
    )
    if ax is None and out is None:
        figure.show_after_cell()
    # Returning the figure of `ax` would make a notebook display it twice, since pyplot does too.
    return figure if ax is None else ax
