"""The search space of each tuned method, and the candidates in it.

A candidate's `unit_point` is its position in the unit hypercube, with one coordinate for each
search range. In a proposal, a NaN coordinate selects the setting's starting value.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from ..config.params import is_param
from ..config.setting_field import (
    SettingCategory,
    format_option_name,
    format_setting_key,
    format_setting_value,
)
from ..config.settings import Settings
from ..config.source import Source
from ..config.validators import RepeatedOption
from ..domain import Domain
from ..errors import InputError
from ..results.trace import Array
from ..running.behaviour import digest_outputs, probe_functions
from ..running.job import check_runnable
from .grid import split_assignments
from .ranges import SearchRange

SettingValues = dict[str, Any]  # parsed values by setting name, from which `Settings` are built

# The size of the sample that determines which of the ranges any candidate uses.
_USAGE_SAMPLE_SIZE = 256
_MAX_LOGGED_ERRORS = 3  # per search space

log = logging.getLogger("mal")


class Candidate(NamedTuple):
    setting_values: SettingValues
    settings: Settings
    unit_point: Array  # [range]


class SearchSpace:
    """The search ranges and the starting point of one method."""

    def __init__(
        self,
        schema: type[Settings],
        method: Any,
        name: str,
        start_values: SettingValues,
        ranges: dict[str, SearchRange],
        dimension_names: list[str],
    ) -> None:
        """Build the space, without the ranges of settings that no candidate uses.

        Args:
            schema: The domain's settings class.
            method: The value of the tuned setting.
            name: The stem of the method's output files.
            start_values: The setting values of the starting point.
            ranges: The search range of each setting, by name.
            dimension_names: Every setting that any method of the domain may search. Each has a
                fixed dimension of one Sobol' sequence, so methods that share a setting sample
                the same values of it (common random numbers).
        """
        self.method = method
        self.name = name
        self.ranges = ranges
        self._schema = schema
        self._start_values = start_values
        self._dimension_names = dimension_names
        self._logged_errors: set[str] = set()
        self.start = self._build_candidate(np.full(len(ranges), np.nan))

        # A conditional setting is used only at some values of another, so inspect a sample.
        candidates = self.build_new_candidates(self.sample_unit_points(_USAGE_SAMPLE_SIZE), [])
        used_names = {
            setting_name
            for candidate in islice(candidates, _USAGE_SAMPLE_SIZE // 8)
            for setting_name in candidate.setting_values
        }
        self.ranges = {key: ranges[key] for key in ranges if key in used_names}
        self.start = self._build_candidate(np.full(len(self.ranges), np.nan))

    def _build_candidate(self, proposal: Array) -> Candidate:
        """Return the candidate at the unit point `proposal`, without the unused settings."""
        values = self._start_values | {
            name: self.ranges[name].denormalise_value(unit_coordinate)
            for name, unit_coordinate in zip(self.ranges, proposal.tolist(), strict=True)
            if not np.isnan(unit_coordinate)
        }
        settings = self._schema.from_values_unchecked(values).validate_and_derive(set(values))
        unused_names = (
            settings.find_unused_settings(settings.methods[0]).keys() & self.ranges.keys()
        )
        unused_names |= settings.find_ignored_values(values).keys()
        used_values = {name: value for name, value in values.items() if name not in unused_names}
        resolved_values = settings.expand_params(settings.get_values())
        unit_point = np.array(
            [
                search_range.normalise_value(resolved_values.get(name))
                for name, search_range in self.ranges.items()
            ]
        )
        return Candidate(used_values, self._schema.from_values(used_values), unit_point)

    def sample_unit_points(self, candidate_count: int) -> Iterator[Array]:
        """Yield the starting point, then more than 8 × `candidate_count` scrambled Sobol' points.

        The first `candidate_count` / 2 Sobol' points change every setting. The rest change each
        with probability 1/2, because in many dimensions few uniform points score as well as the
        neighbours of a good starting point.
        """
        yield np.full(len(self.ranges), np.nan)
        dimension_count = len(self._dimension_names)
        dimensions = [self._dimension_names.index(name) for name in self.ranges]
        sampler = qmc.Sobol(
            2 * max(dimension_count, 1), seed=self.start.settings.get_values()["seed"]
        )
        for row_index, row in enumerate(sampler.random_base2((8 * candidate_count).bit_length())):
            changes_all = row_index < candidate_count // 2
            is_changed = (row[dimension_count:][dimensions] < 0.5) | changes_all
            yield np.where(is_changed, row[dimensions], np.nan)

    def build_new_candidates(
        self, proposals: Iterable[Array], existing_candidates: list[Candidate]
    ) -> Iterator[Candidate]:
        """Yield the valid, distinct candidates at `proposals`, except `existing_candidates`."""
        visited_settings = {candidate.settings for candidate in existing_candidates}
        for proposal in proposals:
            try:
                candidate = self._build_candidate(proposal)
            except InputError as error:
                self._log_invalid_candidate(str(error))
                continue
            if candidate.settings not in visited_settings:
                visited_settings.add(candidate.settings)
                yield candidate

    def _log_invalid_candidate(self, message: str) -> None:
        if message not in self._logged_errors and len(self._logged_errors) < _MAX_LOGGED_ERRORS:
            self._logged_errors.add(message)
            log.warning("%s: skipped a candidate with invalid settings: %s", self.name, message)

    def encode_point(self, unit_point: Array) -> Array:
        """Return the surrogate model's feature vector for `unit_point`."""
        features = []
        for search_range, coordinate in zip(self.ranges.values(), unit_point.tolist(), strict=True):
            features += search_range.encode_coordinate(coordinate)
        return np.array(features)

    def describe_candidate(self, candidate: Candidate) -> str:
        """Return the method's name and NAME=VALUE for each searched setting of `candidate`."""
        values = candidate.setting_values
        assignments = [
            f"{format_setting_key(name)}={format_setting_value(values[name])}"
            for name in self.ranges
            if name in values
        ]
        return " ".join([self.name, *assignments])


def get_tuned_setting(domain: Domain) -> str:
    """Return the name of the setting of `domain` whose values are the methods to tune."""
    return domain.tuned_setting or domain.schema.method_setting


def _parse_search_specs(
    domain: Domain, search_specs: Iterable[str] | Mapping[str, Any]
) -> dict[str, SearchRange]:
    usage = "--search takes NAME=log:A:B, NAME=lin:A:B or NAME=V1,V2"
    ranges = {}
    for key, spec in split_assignments(search_specs, usage):
        setting = domain.schema.find_setting(key, "--search")
        domain.schema.check_not_retired(setting.name, "--search")
        if setting.name in ranges:
            raise InputError(f"{format_setting_key(setting.name)} is searched twice")
        if setting.name == get_tuned_setting(domain):
            raise InputError(
                f"each {format_option_name(setting.name)} is tuned, so it can't be searched"
            )
        _check_searchable(setting.name, setting.category)
        ranges[setting.name] = SearchRange.from_spec(setting, spec)
    return ranges


def _check_searchable(name: str, category: SettingCategory | None) -> None:
    if category and category is not SettingCategory.METHOD:
        raise InputError(
            f"--search {format_setting_key(name)}: it is part of the {category.value}, "
            "which all methods must share; to vary it, use mal sweep"
        )


def _find_ignored_settings(settings: Settings, ranges: dict[str, SearchRange]) -> set[str]:
    """Return the names in `ranges` that only user functions could read, and that none depends on.

    A function is independent of a setting if its outputs are equal near both ends of the range.
    """
    method = settings.methods[0]
    method_functions = [
        function
        for function, category in settings.list_method_functions(method).items()
        if category is SettingCategory.METHOD
    ]

    def is_ignored(name: str, function: Source) -> bool:
        low_settings = settings.replace_values(**{name: ranges[name].denormalise_value(0.1)})
        high_settings = settings.replace_values(**{name: ranges[name].denormalise_value(0.9)})
        low_digest = digest_outputs(low_settings, function)
        return low_digest != "" and low_digest == digest_outputs(high_settings, function)

    return {
        name
        for name in settings.list_function_settings(method) & ranges.keys()
        if all(is_ignored(name, function) for function in method_functions)
    }


def _make_file_stems(methods: tuple[Any, ...]) -> list[str]:
    """Return a file stem for each of `methods`, unique on a case-insensitive file system."""
    stems = [
        re.sub(r"[^\w.+-]", "_", getattr(method, "function", None) or format_setting_value(method))
        for method in methods
    ]
    casefolded_stems = [stem.casefold() for stem in stems]
    unique_stems = []
    for method, stem in zip(methods, stems, strict=True):
        needs_suffix = isinstance(method, Source) and casefolded_stems.count(stem.casefold()) > 1
        unique_stems.append(f"{stem}-{method.digest[:6]}" if needs_suffix else stem)
    return unique_stems


def build_search_spaces(
    domain: Domain,
    user_values: SettingValues,
    search_specs: Iterable[str] | Mapping[str, Any],
    thread_count: int,
) -> list[SearchSpace]:
    """Return the search space of each method.

    Args:
        domain: The domain whose methods are tuned.
        user_values: The settings that the user specified. Each is fixed, unless it is also in
            `search_specs`, in which case it is the starting value.
        search_specs: Ranges that extend or override the defaults: NAME=SPEC strings or a mapping.
        thread_count: The number of concurrent runs, for the memory check.
    """
    schema = domain.schema
    tuned_name = get_tuned_setting(domain)
    declarations = schema.get_declarations()
    user_ranges = _parse_search_specs(domain, search_specs)
    declared_ranges = {
        name: SearchRange.from_spec(setting, setting.search_range)
        for name, setting in declarations.items()
        if setting.search_range
    }
    default_ranges = {
        name: search_range
        for name, search_range in declared_ranges.items()
        if name not in user_values and name not in user_ranges
    }
    param_midpoints = {
        name: search_range.denormalise_value(0.5)
        for name, search_range in user_ranges.items()
        if is_param(name)
    }
    start_values = param_midpoints | user_values

    settings = schema.from_values(start_values)
    for name, setting in declarations.items():
        is_repeatable = isinstance(setting.validator, RepeatedOption)
        if name != tuned_name and is_repeatable and len(getattr(settings, name)) > 1:
            raise InputError(
                f"give {format_option_name(name)} once, or try several with --search {name}=A,B"
            )
    check_runnable(settings, thread_count)
    settings = probe_functions(settings)
    for name in user_ranges:
        _check_searchable(name, settings.get_category(name, *settings.methods))

    dimension_names = [*declared_ranges, *sorted(user_ranges.keys() - declared_ranges.keys())]
    is_tuned_repeatable = isinstance(declarations[tuned_name].validator, RepeatedOption)
    tuned_value = getattr(settings, tuned_name)
    methods = tuned_value if is_tuned_repeatable else (tuned_value,)
    spaces = []
    for method, stem in zip(methods, _make_file_stems(methods), strict=True):
        values = start_values | {tuned_name: (method,) if is_tuned_repeatable else method}
        method_settings = schema.from_values_unchecked(values).validate_and_derive(set(values))
        ignored_names = _find_ignored_settings(method_settings, default_ranges)
        if SettingCategory.METHOD not in method_settings.list_functions().values():
            ignored_names |= set(filter(is_param, user_ranges))
        ranges = {
            name: search_range
            for name, search_range in (default_ranges | user_ranges).items()
            if name not in ignored_names
        }
        values = {name: value for name, value in values.items() if name not in ignored_names}
        spaces.append(SearchSpace(schema, method, stem, values, ranges, dimension_names))
    for name in user_ranges:
        if not any(name in space.ranges for space in spaces):
            reason = settings.find_unused_settings(settings.methods[0]).get(
                name, "no method reads it"
            )
            raise InputError(f"--search {format_setting_key(name)} has no effect here: {reason}")
    return spaces
