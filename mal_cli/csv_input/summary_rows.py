"""Detecting rows that are labelled as a total, mean or other summary. Unlabelled rows are data."""

import re

import numpy as np
from numpy.typing import NDArray

# A cell that matches TOTAL_LABEL always marks a summary. STATISTIC_LABEL is inconclusive, since it
# also matches names and categories such as "Total station" and "average".
TOTAL_LABEL = re.compile(r"\W*(grand |sub[- ]?)?(totals?|sums?|summe|gesamt|合計|合计|σ)\W*", re.I)
STATISTIC_LABEL = re.compile(
    r"(?<![a-z])((sub)?totals?|sums?|summe|gesamt|means?|averages?|avg|median|overall|all"
    r"|min(imum)?|max(imum)?|count|std|stdev|sd)(?![a-z])|合計|合计|平均|σ",
    re.I,
)


def _is_statistic(row: NDArray[np.float64], data: NDArray[np.float64]) -> bool:
    """Return whether `row` is a column statistic of `data`, to the decimal places of `row`."""
    decimal_counts = [
        len(np.format_float_positional(value, 9, trim="-").partition(".")[2]) for value in row
    ]
    rounding_tolerance = 0.51 * 0.1 ** np.array(decimal_counts)
    statistics = [reduce(data, axis=0) for reduce in (np.sum, np.mean, np.median, np.min, np.max)]
    statistics += [np.std(data, axis=0, ddof=int(len(data) > 1)), np.full(len(row), len(data))]
    is_close = np.isclose(row, statistics, rtol=1e-12, atol=rounding_tolerance)
    return bool(is_close.all(axis=1).any())


def find_summary_rows(coordinates: NDArray[np.float64], labelled_indices: list[int]) -> list[int]:
    """Return those `labelled_indices` whose row of `coordinates` [row, column] is a statistic.

    The statistic may be of all unlabelled rows, or of those since the previous summary.
    """
    unlabelled_indices = np.delete(np.arange(len(coordinates)), labelled_indices)
    summary_indices: list[int] = []
    for index in labelled_indices:
        previous_index = max(summary_indices, default=-1)
        is_in_section = (unlabelled_indices > previous_index) & (unlabelled_indices < index)
        if any(
            len(indices) and _is_statistic(coordinates[index], coordinates[indices])
            for indices in (unlabelled_indices[is_in_section], unlabelled_indices)
        ):
            summary_indices.append(index)
    return summary_indices
