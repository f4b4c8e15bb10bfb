"""Reproducibility check: rerun a trace from its stored settings and compare every array."""

from typing import Any, TypedDict

import numpy as np

from .. import __version__
from ..config.settings import Settings
from ..errors import InputError
from ..results.trace import Trace, get_library_versions


class MethodCheck(TypedDict):
    method: Any
    verdict: str  # "same", "differs", "retired" or "unfinished"
    runs: int  # the number of runs compared
    differing: dict[str, list[int]]  # the replicates that differ, by variable name


class RerunReport(TypedDict):
    trace: str
    matches: bool
    methods: list[MethodCheck]
    versions: dict[str, list[str | None]]  # [stored, current] for each package that changed


def _list_finished_replicates(trace: Trace, method_index: int) -> list[int]:
    """Return the indices of the finished replicates of the method at `method_index`."""
    return np.flatnonzero(trace["done"][method_index] == trace.settings.iteration_count).tolist()


def build_rerun_settings(trace: Trace, run_stored_code: bool) -> Settings:
    """Return the settings of `trace`, restricted to the methods that can be checked.

    Those have a finished run and a current results version. Settings with user functions are
    rejected unless `run_stored_code` is true.
    """
    finished_methods = [
        method
        for method_index, method in enumerate(trace.settings.methods)
        if _list_finished_replicates(trace, method_index)
    ]
    if not finished_methods:
        raise InputError(f"{trace.path} has no finished run to check")
    current_methods = tuple(filter(trace.is_current, finished_methods))
    if not current_methods:
        method_names = ", ".join(map(str, finished_methods))
        raise InputError(
            f"{trace.path} can't be checked: the results version of {method_names} "
            f"is retired; mal {trace.mal_version} made it"
        )
    settings = trace.settings.select_methods(current_methods)
    if not run_stored_code and (functions := list(settings.list_functions())):
        raise InputError(
            f"this would run the trace's code, {functions[0]}; read it with --write-to DIRECTORY, "
            "and if you trust it give --run-stored-code"
        )
    return settings


def _check_method(stored_trace: Trace, rerun_trace: Trace, method_index: int) -> MethodCheck:
    """Compare the finished runs of the method at `method_index` in `stored_trace`."""
    settings = stored_trace.settings
    method = settings.methods[method_index]
    method_label = settings.get_method_label(method)
    replicate_indices = _list_finished_replicates(stored_trace, method_index)
    if not replicate_indices:
        return MethodCheck(method=method_label, verdict="unfinished", runs=0, differing={})
    method_values = settings.get_method_values(method)
    rerun_methods = list(map(rerun_trace.settings.get_method_values, rerun_trace.settings.methods))
    if method_values not in rerun_methods:
        return MethodCheck(method=method_label, verdict="retired", runs=0, differing={})

    rerun_method_index = rerun_methods.index(method_values)
    mismatches: dict[str, list[int]] = {}
    for replicate_index in replicate_indices:
        actual = rerun_trace.get_run_arrays((rerun_method_index, replicate_index))
        for name, expected in stored_trace.get_run_arrays((method_index, replicate_index)).items():
            if name not in actual or not np.array_equal(expected, actual[name], equal_nan=True):
                mismatches.setdefault(name, []).append(settings.replicates[replicate_index])
    return MethodCheck(
        method=method_label,
        verdict="differs" if mismatches else "same",
        runs=len(replicate_indices),
        differing=mismatches,
    )


def compare_with_rerun(stored_trace: Trace, rerun_trace: Trace) -> RerunReport:
    """Report whether each finished run of `stored_trace` is identical in `rerun_trace`."""
    checks = [
        _check_method(stored_trace, rerun_trace, method_index)
        for method_index in range(len(stored_trace.settings.methods))
    ]
    versions: dict[str, list[str | None]] = {
        "mal": [stored_trace.mal_version, __version__],
        "numpy": [stored_trace.numpy_version, get_library_versions().numpy],
        "numba": [stored_trace.numba_version, get_library_versions().numba],
    }
    return RerunReport(
        trace=str(stored_trace.path),
        matches=not any(check["differing"] for check in checks),
        methods=checks,
        versions={name: pair for name, pair in versions.items() if pair[0] != pair[1]},
    )
