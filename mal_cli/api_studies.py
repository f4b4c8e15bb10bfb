"""The Python interface to studies of many experiments: sweeps and tuning."""

from collections.abc import Mapping
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from .analysis import sweep as sweep_analysis
from .analysis.grid import plan_grid
from .api import PathArgument
from .config.validators import Choice
from .display.progress import show_sweep_progress
from .domain import Domain
from .domains import DOMAINS
from .results.trace import Trace
from .running.runner import ExecutionOptions
from .traces.hdf5 import read_trace

if TYPE_CHECKING:
    from .analysis.tune import TuningReport


def _get_domain(name: str) -> Domain:
    return DOMAINS[Choice(*DOMAINS).parse_named_value(name, "domain")]


def sweep(
    domain: str,
    vary: Mapping[str, Any] | None = None,
    *,
    out: PathArgument | None = None,
    config: PathArgument | None = None,
    quiet: bool = False,
    **settings: Any,
) -> list[Trace]:
    """Run every point of a grid, as `mal sweep` does.

    Args:
        domain: The domain's name, as in `mal sweep`.
        vary: The values of every axis: a list, or a string such as "log:0.01:1:5".
        out: A directory to write the traces to and resume from. By default no file is retained.
        config: A TOML file of settings, which may contain a [vary] table.
        quiet: Whether to suppress the progress display.
        **settings: Any setting in docs/settings.md, `preset`, `jobs`, `scheduler`,
            `checkpoint_every` and `force`.

    Returns:
        One trace per point. A point's error is raised after all other points have ended.

    >>> import mal_cli as mal
    >>> traces = mal.sweep("popgame", {"alpha": [0.1, 0.3]}, runs=3, steps=20)
    >>> [trace.settings.alpha for trace in traces]
    [0.1, 0.3]
    """
    if out is None:
        with TemporaryDirectory() as temporary_directory:
            traces = sweep(
                domain, vary, out=temporary_directory, config=config, quiet=quiet, **settings
            )
        for trace in traces:
            trace.path = None
        return traces
    execution = ExecutionOptions.pop_from_options(settings)
    config_path = None if config is None else str(config)
    points = plan_grid(_get_domain(domain).schema, vary or {}, config_path, settings, out)
    sweep_analysis.check_point_resources(points, execution)
    points = sweep_analysis.probe_points(points)
    with show_sweep_progress(points, quiet) as progress_callback:
        sweep_analysis.run_points_or_raise(points, execution, progress_callback)
    return [read_trace(point.path) for point in points]


def tune(
    domain: str,
    search: Mapping[str, Any] | None = None,
    *,
    out: PathArgument = "tuned",
    trials: int = 150,
    metric: str | None = None,
    config: PathArgument | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "TuningReport":
    """Tune each method with the same budget and test the best settings, as `mal tune` does.

    Args:
        domain: The domain's name, as in `mal tune`.
        search: Ranges in addition to the defaults: a list, or a string such as "log:0.01:1".
        out: The directory for the best settings and their test runs.
        trials: The number of candidates per method.
        metric: The metric to optimise; by default the domain's first metric.
        config: A TOML file of settings, which keywords override.
        quiet: Whether to suppress the progress display.
        **settings: Any setting in docs/settings.md, which is then fixed, `preset`, `jobs`,
            `scheduler`, `checkpoint_every` and `force`.

    Returns:
        The report that `mal tune --json` prints.

    >>> import mal_cli as mal
    >>> (winner,) = mal.tune("popgame", trials=4, steps=20)["winners"]
    >>> sorted(winner["settings"])
    ['alpha', 'epsilon']
    >>> mal.play(config=winner["config"], runs=3).settings.steps
    20
    """
    from .analysis.tune import tune_methods

    execution = ExecutionOptions.pop_from_options(settings, config)
    selected_domain = _get_domain(domain)
    user_values = selected_domain.schema.collect_user_values(config, **settings)
    _, report = tune_methods(
        selected_domain,
        user_values,
        search or {},
        trials,
        metric,
        out,
        execution,
        lambda points: show_sweep_progress(points, quiet),
    )
    return report
