"""Grouping of the runs of any number of traces by their settings."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..config.params import flatten_params, is_param
from ..config.setting_field import SettingCategory
from ..config.settings import Settings
from ..domains import get_domain
from ..errors import InputError
from ..results.trace import Metric, Trace, get_curve_iterations
from ..traces import store
from ..traces.hdf5 import ArraySelection
from .metrics import find_metric, get_required_variables
from .selection import AllowedValues, ValueAliases, parse_conditions, satisfies_conditions
from .study import Run, RunGroup, Study, find_method_setting
from .variants import separate_variants

log = logging.getLogger("mal")

TraceSources = Iterable[Trace | str | os.PathLike[str]]


def find_varying_settings(
    schema: type[Settings],
    resolved_rows: Sequence[dict[str, Any]],
    explicit_rows: Sequence[dict[str, Any]],
) -> list[str]:
    """Return the settings that vary between rows, except those that vary only by derivation.

    Args:
        schema: The settings class, which gives the order of the result.
        resolved_rows: The setting values of each row, including derived values.
        explicit_rows: The same rows, with None in place of each derived value.
    """

    def has_variation(name: str, rows: Sequence[dict[str, Any]]) -> bool:
        return len({row[name] for row in rows if name in row}) > 1

    param_names = sorted({name for row in resolved_rows for name in row if is_param(name)})
    return [
        name
        for name in [*schema.get_declarations(), *schema.retired_settings, *param_names]
        if has_variation(name, resolved_rows) and has_variation(name, explicit_rows)
    ]


def collect_setting_values(
    trace: Trace, param_names: Iterable[str], explicit: bool = False
) -> dict[str, Any]:
    """Return the value of each setting of `trace` by name, including its retired settings.

    Args:
        trace: The trace.
        param_names: Each `param.NAME` to include; it is None if `trace` lacks it.
        explicit: Whether to return None in place of each derived value.
    """
    settings = trace.settings
    values = settings.get_explicit_values() if explicit else settings.get_values()
    return settings.expand_params(values | trace.retired_settings, param_names)


def collect_param_names(traces: Iterable[Trace]) -> list[str]:
    """Return each `param.NAME` that is set in any of `traces`, sorted."""
    return sorted(
        {name for trace in traces for name in flatten_params(trace.settings.params.items())}
    )


def _check_search_traces_not_mixed(traces: list[Trace]) -> None:
    """Reject a mix of tuning search traces, which have selection bias, and other traces."""
    trace_by_is_search = {
        bool(trace.path and store.is_in_ignored_directory(trace.path)): trace for trace in traces
    }
    if len(trace_by_is_search) > 1:
        raise InputError(
            f"{trace_by_is_search[True].path} is from a search of mal tune, whose scores have "
            "selection bias; specify only the search's traces, or none of them"
        )


def load_comparable_traces(sources: TraceSources, variable_names: ArraySelection) -> list[Trace]:
    """Return the traces of `sources`, which must share their domain and results version.

    Args:
        sources: Traces in memory, trace files, and directories of trace files.
        variable_names: Selects the variables to read from files; None reads all.
    """
    sources = list(sources)
    traces = [source for source in sources if isinstance(source, Trace)]
    paths = (source for source in sources if not isinstance(source, Trace))
    traces += store.read_traces(paths, variable_names)
    if not traces:
        raise InputError("no traces were given")
    first_trace = traces[0]
    for trace in traces:
        for attribute, expected, actual in (
            ("domains", first_trace.settings.domain, trace.settings.domain),
            ("results versions", first_trace.results_version, trace.results_version),
        ):
            if expected != actual:
                raise InputError(
                    f"can't compare {first_trace.path} with {trace.path}: "
                    f"their {attribute} differ ({expected}, {actual})"
                )
    _check_search_traces_not_mixed(traces)
    return separate_variants(traces)


def _collect_value_aliases(traces: list[Trace]) -> ValueAliases:
    """Return, by setting name, the explicit form of each resolved value that differs from it."""
    aliases: ValueAliases = {}
    for trace in traces:
        for name, explicit_value in trace.settings.get_explicit_values().items():
            if explicit_value is None:
                continue
            resolved_value = getattr(trace.settings, name)
            if explicit_value != resolved_value:
                aliases.setdefault(name, {})[resolved_value] = explicit_value
    return aliases


def _collect_available_values(traces: list[Trace]) -> dict[str, list[Any]]:
    """Return the distinct values of each setting, and the replicate numbers, in `traces`."""
    param_names = collect_param_names(traces)
    distinct_values: dict[str, dict[Any, Any]] = {}
    for trace in traces:
        settings = trace.settings
        trace_values = {
            name: [value] for name, value in collect_setting_values(trace, param_names).items()
        }
        method_rows = list(map(settings.get_method_values, settings.methods))
        for name in method_rows[0]:
            trace_values[name] = [row[name] for row in method_rows if row[name] is not None]
        trace_values[settings.replicate_name] = list(settings.replicates)
        for name, values in trace_values.items():
            # Files compare equal by content; `str` in the key retains each of a file's names.
            keyed_values = {(value, str(value)): value for value in values}
            distinct_values.setdefault(name, {}).update(keyed_values)
    return {name: list(values.values()) for name, values in distinct_values.items()}


def _split_by_method(
    trace: Trace, metric: Metric, allowed: AllowedValues, param_names: list[str]
) -> Iterator[RunGroup]:
    """Yield a group for each method of `trace`, with its started runs that satisfy `allowed`."""
    settings = trace.settings
    resolved_values = collect_setting_values(trace, param_names)
    explicit_values = collect_setting_values(trace, param_names, explicit=True)
    final_values = metric.compute_final_values(trace)
    curves = metric.compute_curves(trace)
    seed = resolved_values["seed"]
    pair_keys = {
        index: (seed, replicate, get_domain(settings).get_pairing_key(trace, index))
        for index, replicate in enumerate(settings.replicates)
        if satisfies_conditions(allowed, {settings.replicate_name: replicate})
    }
    for method_index, method in enumerate(settings.methods):
        unused_names = {name for name in param_names if not settings.get_category(name, method)}
        if trace.is_current(method):  # an older results version may have used any setting
            unused_names.update(settings.find_unused_settings(method), trace.retired_settings)
        method_values = settings.get_method_values(method)
        unused_names -= method_values.keys()
        unused_names |= {name for name, value in method_values.items() if value is None}
        used_values = {
            name: value
            for name, value in (resolved_values | method_values).items()
            if name not in unused_names
        }
        runs = []
        for replicate_index, pair_key in pair_keys.items():
            key = method_index, replicate_index
            if trace["done"][key]:
                replicate = pair_key[1]
                runs.append(
                    Run(trace, key, seed, replicate, pair_key, final_values[key], curves[key])
                )
        if runs and satisfies_conditions(allowed, used_values):
            names = [
                name
                for name in used_values
                if settings.find_setting(name).category is not SettingCategory.SAMPLING
            ]
            yield RunGroup(
                {name: used_values[name] for name in names},
                {name: method_values.get(name, explicit_values[name]) for name in names},
                tuple(trace.get_method_versions(method).items()),
                runs,
            )


def _check_duplicate_run(first: Run, second: Run, metric: Metric) -> None:
    """Raise unless two copies of one run, `first` and `second`, agree wherever both have values."""
    differing_substitutes = first.trace.substitutes.keys() ^ second.trace.substitutes.keys()
    if not differing_substitutes.isdisjoint(metric.required_variables):
        if (
            not first.is_finished
            or not second.is_finished
            or np.isnan([first.value, second.value]).any()
        ):
            return
        # The curves come from different variables, so only the final values are comparable.
        first = first._replace(curve=np.full_like(first.curve, np.nan))
    is_equal = not second.is_finished or np.array_equal(first.value, second.value, equal_nan=True)
    if np.array_equal(get_curve_iterations(first.trace), get_curve_iterations(second.trace)):
        is_finite = np.isfinite(first.curve) & np.isfinite(second.curve)
        is_equal &= np.array_equal(first.curve[is_finite], second.curve[is_finite])
    if not is_equal:
        raise InputError(
            f"{first.trace.path} and {second.trace.path} contain the same run with different "
            "results, so the code that produced them is not deterministic; they can't be pooled"
        )


def _pool_runs(
    traces: list[Trace], metric: Metric, allowed: AllowedValues, param_names: list[str]
) -> list[RunGroup]:
    """Return the runs of `traces` that satisfy `allowed`, grouped by settings and results version.

    Of duplicate runs, the copy in the trace with the most progress is used, and then the copy
    with the fewest substitutes for variables.
    """
    ordered_traces = sorted(traces, key=lambda trace: (-trace.progress, len(trace.substitutes)))
    groups: dict[tuple[Any, ...], RunGroup] = {}
    first_copies: dict[tuple[Any, ...], Run] = {}
    for trace in ordered_traces:
        for subgroup in _split_by_method(trace, metric, allowed, param_names):
            group_key = *subgroup.settings.items(), subgroup.versions
            if group_key not in groups:
                groups[group_key] = RunGroup(
                    subgroup.settings, subgroup.explicit_settings, subgroup.versions
                )
            group = groups[group_key]
            for run in subgroup.runs:
                first_copy = first_copies.setdefault((id(group), run.pairing_key), run)
                if first_copy is run:
                    group.runs.append(run)
                else:
                    _check_duplicate_run(first_copy, run, metric)
    for group in groups.values():
        group.runs.sort(key=lambda run: run.pairing_key[:2])  # by seed and replicate
    return list(groups.values())


def _make_sort_key(schema: type[Settings], name: str, value: Any) -> tuple[Any, ...]:
    """Return a key that sorts choices in declaration order, then numbers, then other values."""
    validator = schema.find_setting(name).validator
    choices = getattr(getattr(validator, "item", validator), "names", ())
    if isinstance(value, str) and value in choices:
        return 0, choices.index(value)
    if isinstance(value, tuple):
        return 1, *value
    return (1, value) if isinstance(value, (int, float)) else (2, str(value))


def _has_mixed_versions(schema: type[Settings], groups: list[RunGroup]) -> bool:
    """Return whether any method occurs in `groups` with more than one results version."""
    method_names = schema.all_method_settings or (schema.method_setting,)
    method_versions = {
        (tuple(map(group.settings.get, method_names)), group.versions) for group in groups
    }
    return len(method_versions) > len({method for method, _ in method_versions})


def build_study(
    sources: TraceSources,
    metric_name: str | None = None,
    where: Iterable[str] = (),
    load_all_arrays: bool = False,
    include_unfinished: bool = False,
) -> Study:
    """Group runs by their settings. A run that is in several traces is counted once.

    Args:
        sources: Traces in memory, trace files, and directories of trace files.
        metric_name: The metric to analyse; by default the first that all traces have.
        where: NAME=VALUE conditions that a run must satisfy.
        load_all_arrays: Read every array, not only those that the metric requires.
        include_unfinished: Include unfinished traces, instead of skipping them with a warning.
    """
    sources = list(sources)
    traces = load_comparable_traces(
        sources,
        None if load_all_arrays else lambda settings: get_required_variables(settings, metric_name),
    )
    metric = find_metric(traces, metric_name)
    domain = get_domain(traces[0].settings)
    if any(
        name not in trace.arrays and name not in trace.substitutes
        for trace in traces
        for name in metric.required_variables
    ):
        # The common metric is not the default of every trace.
        traces = load_comparable_traces(sources, None)
    schema = domain.schema
    available_values = _collect_available_values(traces)
    aliases = _collect_value_aliases(traces)
    allowed = parse_conditions(schema, where, "--where", available_values, aliases)
    skipped_paths = [
        str(trace.path) for trace in traces if not (trace.complete or include_unfinished)
    ]
    if len(skipped_paths) == len(traces):
        raise InputError(
            f"no trace is finished: {', '.join(skipped_paths[:5])}; run the same command again"
        )
    for path in skipped_paths:
        log.warning("%s is unfinished and was left out.", path)

    included_traces = [trace for trace in traces if trace.complete or include_unfinished]
    groups = _pool_runs(included_traces, metric, allowed, collect_param_names(traces))
    if not groups:
        raise InputError("no run satisfies --where" if allowed else "no run has begun yet")
    varying_names = find_varying_settings(
        schema, [group.settings for group in groups], [group.explicit_settings for group in groups]
    )
    groups.sort(
        key=lambda group: (
            [_make_sort_key(schema, name, group.settings.get(name)) for name in varying_names],
            group.versions,
        )
    )
    return Study(
        domain,
        metric,
        groups,
        varying_names or [find_method_setting(schema, groups)],
        skipped_paths,
        available_values,
        aliases,
        _has_mixed_versions(schema, groups),
        traces,
    )
