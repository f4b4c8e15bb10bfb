"""Markdown formatting shared by the scripts that generate the docs' tables."""

import math

from mal_cli.analysis.statistics import estimate_mean
from mal_cli.display.tables import Table, format_cell, format_markdown


def format_table(columns, rows):
    """Return an untitled Markdown table with the headings `columns` and the cells `rows`."""
    return format_markdown(Table("", columns, rows))


def format_interval(mean, low, high):
    """Return the text "`mean` (`low` to `high`)"."""
    return f"{format_cell(mean)} ({format_cell(low)} to {format_cell(high)})"


def format_estimate(values, bounds=(-math.inf, math.inf)):
    """Format the mean and 95% confidence interval of `values`, whose range is `bounds`."""
    result = estimate_mean(values, bounds)
    return format_interval(result.mean, result.low, result.high)
