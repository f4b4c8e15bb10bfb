"""Tables of summaries, trace listings and comparisons."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..analysis.groups import collect_param_names, collect_setting_values, find_varying_settings
from ..analysis.selection import format_distinct_value
from ..analysis.study import VERSION_COLUMN, Study, format_results_versions
from ..analysis.variants import separate_variants
from ..config.params import PARAM_FIELD, flatten_params, is_param
from ..config.setting_field import format_setting_key, format_setting_value
from ..domain import Domain
from ..domain_metadata import DomainMetadata
from ..domains import DOMAINS
from ..results.summary import Summary
from ..results.trace import Trace
from .tables import NO_INTERVAL, ExactNumber, Interval, Table, format_cell, make_estimate_cells

if TYPE_CHECKING:  # `analysis.compare` imports pandas, which would delay printing a summary
    from ..analysis.compare import Comparison, GroupReport, ReplicateReport

STATISTICS_NOTE = "IQM: interquartile mean. AUC: mean height of the curve."


def _make_setting_cell(value: Any) -> Any:
    if isinstance(value, float):
        return ExactNumber(value)
    return value if type(value) is int else format_setting_value(value)


def _list_counter_notes(domain: DomainMetadata, row_name: str, row: Mapping[str, Any]) -> list[str]:
    """Return a note for each of `domain`'s counters that is non-zero in `row`."""
    return [
        f"{row_name}: {row[key]:,} {description}."
        for key, description in domain.anomaly_counters.items()
        if row.get(key)
    ]


def _explain_missing_intervals(estimates: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a note if any of `estimates` has runs but no confidence interval."""
    if any(estimate["low"] is None and estimate["runs"] for estimate in estimates):
        yield f"{NO_INTERVAL}: too few runs differ to give an interval."


def _build_default_summary_table(domain: Domain, report: Summary) -> Table:
    method_name = domain.schema.method_setting
    metric_names = [name for name, value in report["summary"][0].items() if isinstance(value, dict)]
    columns = [format_setting_key(method_name), "runs"]
    for name in metric_names:
        columns += [name, "95% interval"]
    rows = []
    for method_summary in report["summary"]:
        row = [_make_setting_cell(method_summary[method_name]), method_summary["runs"]]
        for name in metric_names:
            row += make_estimate_cells(method_summary[name])
        rows.append(row)
    return Table("Final results", columns, rows)


def build_summary_table(report: Summary) -> Table:
    """Return the final results in `report` as the domain's table, or else the default table."""
    domain = DOMAINS[report["domain"]]
    table = domain.make_summary_table(report) or _build_default_summary_table(domain, report)
    notes = list(table.notes)
    if any(isinstance(item, Interval) and item.low is None for row in table.rows for item in row):
        notes += _explain_missing_intervals(
            value
            for method_summary in report["summary"]
            for value in method_summary.values()
            if isinstance(value, dict) and "low" in value
        )
    if not report["complete"]:
        notes.append(
            f"Unfinished: {report['progress']:.0%} is done, and only finished runs are counted."
        )
    for method_summary in report["summary"]:
        method = next(iter(method_summary.values()))  # the method is always the first item
        notes += _list_counter_notes(domain, format_setting_value(method), method_summary)
    return table._replace(notes=[*notes, f"Trace: {report['trace']}"])


def build_settings_table(report: Summary) -> Table:
    """Return a table of the settings in `report`, with one row per `param.NAME`."""
    values = dict(report["settings"])
    values |= flatten_params(values.pop(PARAM_FIELD, {}).items())
    rows = [
        [format_setting_key(name), format_setting_value(value)] for name, value in values.items()
    ]
    return Table("", ["setting", "value"], rows)


def _make_version_cell(trace: Trace) -> int | str:
    if not trace.method_versions:
        return trace.results_version
    return f"{trace.results_version}; {format_results_versions(trace.method_versions.items())}"


def _build_listing_table(domain: Domain, traces: list[Trace]) -> Table:
    param_names = collect_param_names(traces)
    all_values = [collect_setting_values(trace, param_names) for trace in traces]
    explicit_values = [
        collect_setting_values(trace, param_names, explicit=True) for trace in traces
    ]
    names = find_varying_settings(domain.schema, all_values, explicit_values)
    distinct_values = {name: {values.get(name) for values in all_values} for name in names}
    has_mixed_versions = len(set(map(_make_version_cell, traces))) > 1
    columns = ["trace", *map(format_setting_key, names)]
    if has_mixed_versions:
        columns.append("results version")
    rows = []
    for trace, values in zip(traces, all_values, strict=True):
        row: list[Any] = [str(trace.path)]
        row += [format_distinct_value(values.get(name), distinct_values[name]) for name in names]
        if has_mixed_versions:
            row.append(_make_version_cell(trace))
        row.append("done" if trace.complete else f"{trace.progress:.0%}")
        rows.append(row)
    return Table(f"{len(traces)} {domain.name} traces", [*columns, "state"], rows)


def generate_listing_tables(traces: list[Trace]) -> Iterator[Table]:
    """Yield one table of `traces` per domain, with a column for every setting that differs."""
    traces = separate_variants(traces)
    for domain in DOMAINS.values():
        if domain_traces := [trace for trace in traces if trace.settings.domain == domain.name]:
            yield _build_listing_table(domain, domain_traces)


def build_key_columns(study: Study) -> tuple[list[str], list[list[Any]]]:
    """Return the headings of the columns that identify `study`'s groups, and a row per group."""
    names = (
        [*study.label_settings, VERSION_COLUMN]
        if study.has_mixed_versions
        else study.label_settings
    )
    rows = [
        [
            study.display_options.labels.get((name, group.settings.get(name, "")))
            or _make_setting_cell(value)
            for name, value in study.get_group_labels(group, study.label_settings).items()
        ]
        for group in study.groups
    ]
    return [
        study.display_options.titles.get(name, format_setting_key(name)) for name in names
    ], rows


def _format_metric_title(study: Study) -> str:
    """Return the user's title for the metric, or else its label with a capital first letter."""
    metric_label = study.metric.label
    return study.display_options.titles.get(
        study.metric.name, metric_label[0].upper() + metric_label[1:]
    )


def format_comparison_title(study: Study) -> str:
    """Return a title that names the metric of `study` and the direction that is better."""
    title = _format_metric_title(study)
    if not study.has_one_unit:
        names = " and ".join(study.metric.unit_settings)
        return f"{title} (each {names} has its own unit, so rows can't be ranked)"
    return f"{title} ({'more' if study.metric.direction > 0 else 'less'} is better)"


def format_threshold_note(study: Study, report: "Comparison") -> str:
    """Return the note that defines the "reaches" column of `report`, a comparison of `study`."""
    if report["threshold"] is None:
        return "Reaches: there is no common level; give --threshold."
    return (
        f"Reaches: the first {study.schema.iteration_name} at which the mean curve is as good as "
        f"{format_cell(report['threshold'])}."
    )


def generate_group_notes(study: Study, report: "Comparison") -> Iterator[str]:
    """Yield notes on missing values, counters and intervals in `report`, which compares `study`."""
    groups = report["groups"]
    _, key_rows = build_key_columns(study)
    for key_cells, group in zip(key_rows, groups, strict=True):
        key_texts = (value if isinstance(value, str) else format_cell(value) for value in key_cells)
        name = ", ".join(filter(None, key_texts))
        if group["absent"]:
            reason = study.metric.missing_reason
            yield f"{name}: {group['absent']} more runs have no value: {reason}."
        yield from _list_counter_notes(study.domain, name, group)
    differences = filter(None, (group.get("difference") for group in groups))
    yield from _explain_missing_intervals([*groups, *differences])


def format_verdict(group: "GroupReport", is_brief: bool = False) -> str:
    """Return the verdict of `group` and any required sample size, without a unit if `is_brief`."""
    sample_size = group.get("runs_to_tell")
    verdict = group["verdict"] or f"no verdict: {group['reason']}"
    if not sample_size:
        return verdict
    return f"{verdict} ({sample_size:,})" if is_brief else f"{verdict} (about {sample_size:,} runs)"


def generate_significance_notes(report: "Comparison") -> Iterator[str]:
    """Yield the notes that explain the tests against the baseline in `report`."""
    groups = report["groups"]
    if report["tests"] > 1:
        yield f"The {report['tests']} intervals and verdicts have a joint confidence of 95%."
    if any(group.get("verdict") == "can't tell" for group in groups):
        yield "Can't tell: the difference from the baseline is not significant."
    if any(group.get("runs_to_tell") for group in groups):
        yield "The run count is the sample size per group for 80% power at this difference."
    if any(group.get("pairs") == 0 for group in groups):
        yield "With 0 pairs, the runs share no worlds and the difference is unpaired."


def generate_comparison_tables(study: Study, report: "Comparison") -> Iterator[Table]:
    """Yield `report`, a comparison of `study`, as a table of means and one of any differences."""
    key_columns, key_rows = build_key_columns(study)
    mean_rows, difference_rows = [], []
    for key_cells, group in zip(key_rows, report["groups"], strict=True):
        statistics = [group["iqm"], group["auc"], group["to_threshold"]]
        mean_rows.append([*key_cells, group["runs"], *make_estimate_cells(group), *statistics])
        if group.get("verdict", "baseline") == "baseline":
            continue
        if group["verdict"]:
            test_cells = [group["pairs"], *make_estimate_cells(group["difference"])]
        else:
            test_cells = [None, None, None]
        difference_rows.append([*key_cells, *test_cells, format_verdict(group)])
    yield Table(
        format_comparison_title(study),
        [*key_columns, "runs", "mean", "95% interval", "IQM", "AUC", "reaches"],
        mean_rows,
        [
            STATISTICS_NOTE,
            format_threshold_note(study, report),
            *generate_group_notes(study, report),
        ],
    )
    if difference_rows:
        yield Table(
            f"Difference from {', '.join(report['baseline'])}",
            [*key_columns, "pairs", "difference", "95% interval", "verdict"],
            difference_rows,
            list(generate_significance_notes(report)),
        )


def generate_comparison_csv_rows(study: Study, report: "Comparison") -> Iterator[list[Any]]:
    """Yield a header and one row per group of `report`, a comparison of `study`."""
    statistic_keys = ["runs", "mean", "low", "high", "iqm", "auc", "to_threshold"]
    test_keys = ["pairs", "verdict", "reason"]
    trailing_keys = ["absent", *study.domain.anomaly_counters]
    header = [*report["groups"][0]["settings"], "metric", *statistic_keys]
    if report["baseline"]:
        header += ["difference", "difference_low", "difference_high", *test_keys]
        trailing_keys.append("runs_to_tell")
    if study.display_options.labels:
        trailing_keys.append("label")
    yield [*header, *trailing_keys]
    for group in report["groups"]:
        row = [
            "none" if value is None and is_param(name) else value
            for name, value in group["settings"].items()
        ]
        row += [report["metric"], *map(group.get, statistic_keys)]
        if report["baseline"]:
            difference: Mapping[str, Any] = group.get("difference") or {}
            row += map(difference.get, ("mean", "low", "high"))
            row += map(group.get, test_keys)
        yield [*row, *map(group.get, trailing_keys)]


def build_replicate_table(study: Study, report: "ReplicateReport") -> Table:
    """Return `report` with a row per replicate, a row of means, and a column per `study` group."""
    replicate_name = study.schema.replicate_name
    has_multiple_seeds = len({row["seed"] for row in report["rows"]}) > 1
    key_columns = ["seed", replicate_name] if has_multiple_seeds else [replicate_name]
    rows = [[*(row[name] for name in key_columns), *row["values"]] for row in report["rows"]]
    mean_key_cells = ["mean", ""] if has_multiple_seeds else ["mean"]
    return Table(
        f"{_format_metric_title(study)}, by {replicate_name}",
        [*key_columns, *map(study.format_group_title, study.groups)],
        [*rows, [*mean_key_cells, *report["means"]]],
    )
