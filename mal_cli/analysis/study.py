"""A study: groups of runs to compare, and their labels in tables and legends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..config.setting_field import SettingCategory, format_setting_key, format_setting_value
from ..config.settings import Settings
from ..config.source import Source
from ..domain_metadata import DomainMetadata
from ..results.trace import Array, Metric, RunKey, Trace, get_curve_iterations
from .display_options import DisplayOptions
from .selection import ValueAliases, format_distinct_value
from .statistics import Estimate, estimate_mean

# The column that distinguishes the results versions of one method.
VERSION_COLUMN = "results_version"


class Run(NamedTuple):
    """One run of a trace, with its values of the study's metric."""

    trace: Trace
    key: RunKey
    seed: int
    replicate: int
    pairing_key: tuple[Any, ...]  # (seed, replicate, the domain's pairing key)
    value: float  # the final value
    curve: Array  # [recorded iteration]

    @property
    def is_finished(self) -> bool:
        return bool(self.trace["done"][self.key] == self.trace.settings.iteration_count)


@dataclass
class RunGroup:
    """The replicates of one method under one combination of settings."""

    settings: dict[str, Any]  # those that the runs use, with one method and no sampling settings
    explicit_settings: dict[str, Any]  # the same settings as a user specifies them: None if derived
    versions: tuple[tuple[str, int], ...]  # the items of `Trace.get_method_versions`
    runs: list[Run] = field(default_factory=list)

    @property
    def values(self) -> Array:
        """The final value of the metric in each run."""
        return np.array([run.value for run in self.runs])

    def get_setting_category(self, name: str) -> SettingCategory | None:
        """Return the category of the setting `name`, or None if it is an unused user parameter."""
        run = self.runs[0]
        settings = run.trace.settings
        return settings.get_category(name, settings.methods[run.key[0]])

    def sum_variable(self, name: str) -> int:
        """Return the sum of the variable `name` over the runs whose traces contain it."""
        return sum(int(run.trace[name][run.key]) for run in self.runs if name in run.trace.arrays)

    def stack_curves(self) -> tuple[Array, Array]:
        """Return the iterations that every run recorded, and the metric there: [run, iteration]."""
        by_trace = {id(run.trace): get_curve_iterations(run.trace) for run in self.runs}
        common_iterations = next(iter(by_trace.values()))
        if all(np.array_equal(common_iterations, iterations) for iterations in by_trace.values()):
            return common_iterations, np.array([run.curve for run in self.runs])
        for iterations in by_trace.values():
            common_iterations = np.intersect1d(common_iterations, iterations)
        return common_iterations, np.array(
            [run.curve[np.isin(by_trace[id(run.trace)], common_iterations)] for run in self.runs]
        )


class Study(NamedTuple):
    """Groups of runs from one domain, measured by one metric."""

    domain: DomainMetadata
    metric: Metric
    groups: list[RunGroup]
    differing_settings: list[str]  # the settings that distinguish the groups
    excluded_paths: list[str]  # of unfinished traces
    setting_values: dict[str, list[Any]]  # by setting; a file appears once for each of its names
    # By setting, then by value: the form in which a user specified the value.
    explicit_values: ValueAliases
    has_mixed_versions: bool  # whether the runs of some method have several results versions
    traces: Sequence[Trace] = ()  # all that were loaded, even those that contribute no run
    display_options: DisplayOptions = DisplayOptions()
    implied_settings: Sequence[str] = ()  # differing settings that the user's labels make redundant

    @property
    def label_settings(self) -> list[str]:
        """The settings that identify a group in a legend or a table."""
        return [name for name in self.differing_settings if name not in self.implied_settings]

    @property
    def metric_label(self) -> str:
        """The user's title for the metric, or its default label."""
        return self.display_options.titles.get(self.metric.name, self.metric.label)

    @property
    def schema(self) -> type[Settings]:
        return self.domain.schema

    @property
    def method_setting(self) -> str:
        """The name of the setting that identifies the groups' methods."""
        return find_method_setting(self.schema, self.groups)

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    def get_unit(self, group: RunGroup) -> tuple[Any, ...]:
        """Return a key for the metric's unit in `group`. Only equal units are comparable."""
        return tuple(map(group.settings.get, self.metric.unit_settings))

    @property
    def has_one_unit(self) -> bool:
        return len(set(map(self.get_unit, self.groups))) == 1

    def estimate_group_mean(self, group: RunGroup) -> Estimate:
        """Return the mean final value of the metric in `group`, with its confidence interval."""
        return estimate_mean(group.values, self.metric.bounds)

    def disambiguate_value(self, name: str, value: Any) -> Any:
        """Return `value` of the setting `name` for a table. Files of equal name get a hash."""
        return (
            format_distinct_value(value, self.setting_values[name])
            if isinstance(value, (Source, tuple))
            else value
        )

    def get_group_labels(
        self, group: RunGroup, names: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """Return the table cells that identify `group`, by setting; "" for an unused setting.

        Args:
            group: One of the study's groups.
            names: The settings to include. The default is `differing_settings`.
        """
        names = self.differing_settings if names is None else names
        cells = {
            name: self.disambiguate_value(name, group.settings.get(name, "")) for name in names
        }
        if self.has_mixed_versions:
            cells[VERSION_COLUMN] = format_results_versions(group.versions)
        return cells

    def format_setting_value(self, name: str, value: Any) -> str:
        """Return the user's label for `value` of the setting `name`, or else the value as text."""
        return self.display_options.labels.get((name, value)) or format_setting_value(
            self.disambiguate_value(name, value)
        )

    def format_legend_entry(self, name: str, value: Any) -> str:
        """Return the user's label for `value` of the setting `name`, or else "NAME = VALUE".

        The domain's `legend_prefixes` may shorten or omit "NAME = ".
        """
        prefix = self.domain.legend_prefixes.get(name, f"{format_setting_key(name)} = ")
        if prefix and name in self.display_options.titles:
            prefix = f"{self.display_options.titles[name]} = "
        return self.display_options.labels.get((name, value)) or prefix + self.format_setting_value(
            name, value
        )

    def format_group_title(self, group: RunGroup, excluded_settings: Iterable[str] = ()) -> str:
        """Return the legend entries of `group` joined by commas, without `excluded_settings`."""
        values = {
            name: group.settings[name] for name in self.label_settings if name in group.settings
        }
        if self.has_mixed_versions:
            values[VERSION_COLUMN] = format_results_versions(group.versions)
        return ", ".join(
            self.format_legend_entry(name, value)
            for name, value in values.items()
            if name not in excluded_settings
        )


def find_method_setting(schema: type[Settings], groups: Sequence[RunGroup]) -> str:
    """Return the name of the setting that identifies the methods of `groups`.

    Of the method settings of `schema` that every group has, this is the first that differs between
    groups, or else the last.
    """
    names = schema.all_method_settings or (schema.method_setting,)
    shared_names = [name for name in names if all(name in group.settings for group in groups)]
    for name in shared_names:
        if len({group.settings[name] for group in groups}) > 1:
            return name
    return shared_names[-1]


def format_results_versions(versions: Iterable[tuple[str, int]]) -> str:
    """Format `versions`, pairs of a name and a results version above 1, as "2 of NAME, ..."."""
    return ", ".join(f"{version} of {name}" for name, version in versions) or "1"
