"""Summary statistics of a study's groups, and significance tests between them."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any, TypedDict, cast

import numpy as np
import pandas as pd

from .baselines import is_comparable, select_baselines
from .dataframe import build_run_table
from .display_options import MATH_DELIMITER
from .statistics import (
    EstimateRecord,
    compute_difference_bounds,
    compute_interquartile_mean,
    compute_mean_curve,
    estimate_mean,
    estimate_required_sample_size,
    estimate_unpaired_difference,
    run_sign_test,
    to_finite_float,
)
from .study import RunGroup, Study

_VERDICT_BY_SIGN = {1: "better", -1: "worse", 0: "can't tell"}
_THRESHOLD_TOLERANCE = 1e-6  # relative; curves are stored as float32


class OptionalGroupFields(TypedDict, total=False):
    """A group's domain-specific counters, its test against a baseline, and its label."""

    nonfinite: int
    difference: EstimateRecord
    pairs: int  # 0 if the test is unpaired
    verdict: str | None
    reason: str  # why there is no verdict
    runs_to_tell: int | None  # if not significant, the sample size per group for 80% power
    label: str  # present if the user specified labels


class GroupReport(EstimateRecord, OptionalGroupFields):
    settings: dict[str, Any]
    absent: int  # the number of runs without a value of the metric
    iqm: float | None  # the interquartile mean
    auc: float | None  # the area under the mean curve, divided by its length
    to_threshold: int | None  # the first iteration at which the mean curve reaches the threshold


class Comparison(TypedDict):
    domain: str
    metric: str
    threshold: float | None
    baseline: list[str]
    tests: int  # the family size of the Bonferroni correction
    groups: list[GroupReport]
    unfinished: list[str]


class ReplicateReport(TypedDict):
    domain: str
    metric: str
    groups: list[str]
    rows: list[dict[str, Any]]  # keys: "seed", the domain's name for a replicate, and "values"
    means: list[float | None]
    unfinished: list[str]


def _test_difference(
    study: Study, treatment: "pd.Series[float]", baseline: "pd.Series[float]", family_size: int
) -> OptionalGroupFields:
    """Test the mean of `treatment` − `baseline`, which are both indexed by pair ID.

    The test is paired if enough runs share a pair ID, and otherwise unpaired. The sign test
    decides if the paired differences have no confidence interval.
    """
    bounds = study.metric.bounds
    paired_differences = (treatment - baseline).to_numpy()
    pair_count = int(np.isfinite(paired_differences).sum())
    if pair_count >= min(2, len(treatment), len(baseline)):
        difference = estimate_mean(
            paired_differences, compute_difference_bounds(bounds), family_size
        )
        if difference.low is None:
            sign = run_sign_test(paired_differences, family_size)
        else:
            sign = difference.sign
    else:
        pair_count = 0
        difference = estimate_unpaired_difference(treatment, baseline, bounds, family_size)
        sign = difference.sign
    result: OptionalGroupFields = {
        "difference": difference.to_record(),
        "pairs": pair_count,
        "verdict": _VERDICT_BY_SIGN[sign * study.metric.direction],
    }
    if not sign:
        variance = (treatment - baseline).var() if pair_count else treatment.var() + baseline.var()
        run_count = pair_count or min(treatment.count(), baseline.count())
        result["runs_to_tell"] = estimate_required_sample_size(
            difference.mean or 0, variance, run_count, family_size
        )
    return result


def _collect_samples(study: Study) -> dict[int, "pd.Series[float]"]:
    """Return each group's metric values, indexed by pair ID, under the key `id(group)`."""
    values = build_run_table(study, ())[study.metric.name].droplevel("group")
    end_indices = np.cumsum([len(group.runs) for group in study.groups])
    return {
        id(group): values.iloc[end_index - len(group.runs) : end_index]
        for group, end_index in zip(study.groups, end_indices, strict=True)
    }


def find_significantly_best(study: Study) -> list[bool]:
    """Return, for each group of `study`, whether it is significantly best among its comparables.

    A group without a comparable group is not. The best group is selected from the data, so the
    Bonferroni family is every comparable pair, not only the pairs that include that group.
    """
    samples = _collect_samples(study)
    nonempty_groups = [group for group in study.groups if samples[id(group)].count()]
    comparable_ids: dict[int, list[int]] = {group_id: [] for group_id in samples}
    for first, second in combinations(nonempty_groups, 2):
        if is_comparable(study, first, second):
            comparable_ids[id(first)].append(id(second))
            comparable_ids[id(second)].append(id(first))
    family_size = sum(map(len, comparable_ids.values())) // 2
    scores = {
        group_id: study.metric.direction * sample.mean() for group_id, sample in samples.items()
    }

    def is_significantly_better(group_id: int, other_id: int) -> bool:
        result = _test_difference(study, samples[group_id], samples[other_id], family_size)
        return result["verdict"] == "better"

    return [
        bool(other_ids)
        and all(scores[group_id] > scores[other_id] for other_id in other_ids)
        and all(is_significantly_better(group_id, other_id) for other_id in other_ids)
        for group_id, other_ids in comparable_ids.items()
    ]


def compare_groups(
    study: Study, baseline_specs: Iterable[str] = (), threshold: float | None = None
) -> Comparison:
    """Return the statistics of each group, as `mal compare --json` prints them.

    Args:
        study: The groups to compare.
        baseline_specs: The `--baseline` conditions. Without any, no test is run.
        threshold: The metric value for `to_threshold`. The default is the worst group's final
            mean, which the other groups reach earlier; there is no default if the units differ.
    """
    metric = study.metric
    baseline_specs = list(baseline_specs)
    samples = _collect_samples(study)
    mean_estimates = [estimate_mean(sample, metric.bounds) for sample in samples.values()]
    if threshold is None and study.has_one_unit:
        means = [result.mean for result in mean_estimates if result.mean is not None]
        threshold = min(means, key=lambda mean: metric.direction * mean, default=None)
    target = np.nan if threshold is None else threshold
    baselines = (
        select_baselines(study, baseline_specs) if baseline_specs else [None] * len(study.groups)
    )
    family_size = sum(
        isinstance(baseline, RunGroup) and baseline is not group
        for group, baseline in zip(study.groups, baselines, strict=True)
    )

    rows = []
    for group, mean_estimate, baseline in zip(study.groups, mean_estimates, baselines, strict=True):
        sample = samples[id(group)]
        iterations, curves = group.stack_curves()
        curve, _ = compute_mean_curve(curves)
        has_reached = metric.direction * (curve - target) >= -_THRESHOLD_TOLERANCE * abs(target)
        counters = {name: group.sum_variable(name) for name in study.domain.anomaly_counters}
        row: GroupReport = {
            "settings": study.get_group_labels(group),
            **mean_estimate.to_record(),
            "absent": len(group.runs) - mean_estimate.run_count,
            **cast(OptionalGroupFields, counters),
            "iqm": compute_interquartile_mean(sample),
            "auc": to_finite_float(curve.mean()),
            "to_threshold": int(iterations[has_reached][0]) if has_reached.any() else None,
        }
        if study.display_options.labels:
            row["label"] = study.format_group_title(group).replace(MATH_DELIMITER, "$")
        if baseline is group:
            row["verdict"] = "baseline"
        elif isinstance(baseline, RunGroup):
            test_result = _test_difference(study, sample, samples[id(baseline)], family_size)
            row.update(cast(Any, test_result))
        elif baseline:  # the reason why the group has no baseline
            row["verdict"] = None
            row["reason"] = baseline
        rows.append(row)
    return {
        "domain": study.schema.domain,
        "metric": metric.name,
        "threshold": threshold,
        "baseline": baseline_specs,
        "tests": family_size,
        "groups": rows,
        "unfinished": study.excluded_paths,
    }


def build_replicate_report(study: Study) -> ReplicateReport:
    """Return the metric value of each group of `study` on each replicate."""
    table = build_run_table(study, ())
    values = table[study.metric.name].unstack("group").to_numpy()
    row_keys = (
        table[["seed", study.schema.replicate_name]].groupby("pair").first().to_dict("records")
    )
    return {
        "domain": study.schema.domain,
        "metric": study.metric.name,
        "groups": [
            study.format_group_title(group).replace(MATH_DELIMITER, "$") for group in study.groups
        ],
        "rows": [
            {**cast(dict[str, int], row_key), "values": list(map(to_finite_float, row_values))}
            for row_key, row_values in zip(row_keys, values, strict=True)
        ],
        "means": [study.estimate_group_mean(group).mean for group in study.groups],
        "unfinished": study.excluded_paths,
    }
