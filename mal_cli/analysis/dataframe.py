"""The DataFrame with one row per run, on which comparisons and exports are based."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ..config.params import is_param
from ..config.setting_field import SettingCategory
from ..results.trace import Array, Trace
from .study import Study
from .summary import compute_result_columns, get_anomaly_counts


def _collect_shared_columns(
    study: Study, compute_columns: Callable[[Trace], dict[str, Array]]
) -> dict[str, Array]:
    """Return the columns, [run], that `compute_columns` returns for every trace of `study`."""
    traces = {id(run.trace): run.trace for run in study.runs}
    columns_by_trace = {trace_id: compute_columns(trace) for trace_id, trace in traces.items()}
    return {
        name: np.array([columns_by_trace[id(run.trace)][name][run.key] for run in study.runs])
        for name in next(iter(columns_by_trace.values()))
        if all(name in columns for columns in columns_by_trace.values())
    }


def list_setting_columns(study: Study) -> list[str]:
    """Return the names of the settings of `study`, except those that only select the sample."""
    return [
        name
        for name in study.setting_values
        if name != study.schema.replicate_name
        and study.schema.find_setting(name).category is not SettingCategory.SAMPLING
    ]


def build_run_table(
    study: Study, setting_names: Sequence[str], all_metrics: bool = False
) -> pd.DataFrame:
    """Return a row for each run, with its method, settings, seed, replicate and metrics.

    Args:
        study: The runs.
        setting_names: The settings to include as columns.
        all_metrics: Include every metric and counter, which requires fully loaded traces.

    Returns:
        A table with two index levels: `group`, an index into `study.groups`, and `pair`, an ID
        that is equal for runs that can be paired.
    """
    runs = study.runs
    column_names = list(dict.fromkeys([study.method_setting, *setting_names]))
    group_sizes = [len(group.runs) for group in study.groups]
    group_indices = np.repeat(range(len(study.groups)), group_sizes)
    pair_keys = sorted(
        dict.fromkeys(run.pairing_key for run in runs), key=lambda pair_key: pair_key[:2]
    )
    pair_ids = {pair_key: pair_id for pair_id, pair_key in enumerate(pair_keys)}
    group_table = pd.DataFrame(
        [study.get_group_labels(group, column_names) for group in study.groups], dtype=object
    )
    # An unset parameter is "none", because an empty cell means that the run does not use it.
    for name in filter(is_param, column_names):
        group_table.loc[group_table[name].isna(), name] = "none"
    columns = {
        "seed": np.array([run.seed for run in runs]),
        study.schema.replicate_name: np.array([run.replicate for run in runs]),
    }
    if all_metrics:
        columns |= _collect_shared_columns(
            study, lambda trace: compute_result_columns(trace) | get_anomaly_counts(trace)
        )
    else:
        columns[study.metric.name] = np.array([run.value for run in runs])
    index = pd.MultiIndex.from_arrays(
        [group_indices, [pair_ids[run.pairing_key] for run in runs]], names=["group", "pair"]
    )
    return group_table.take(group_indices).set_axis(index).assign(**columns)


def build_dataframe(study: Study, all_metrics: bool) -> pd.DataFrame:
    """Return the run table of `study` for users, with a default index and inferred dtypes.

    With `all_metrics`, it has every metric and counter, not only the study's metric.
    """
    table = build_run_table(study, list_setting_columns(study), all_metrics).reset_index(drop=True)
    return table.mask(table.eq("")).infer_objects()
