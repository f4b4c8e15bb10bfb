"""The base class of a domain's settings.

Each setting is declared once. Command-line options, TOML keys, sweep axes, trace attributes and
the reference documentation are all generated from that declaration.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

from ..errors import InputError
from .params import PARAM_FIELD, PARAM_PREFIX, flatten_params, is_param, nest_params
from .registry import Method, Registry
from .schema import DEFAULT_PRESET, SettingsSchema
from .setting_field import SettingCategory, format_option_name, to_json_value
from .source import Source
from .toml import REQUIRES_KEY, read_toml


def _compute_short_hash(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _intersect_reasons(reason_dicts: Sequence[dict[str, str]]) -> dict[str, str]:
    """Return the items of the first of `reason_dicts` whose keys are in all the others."""
    first, *others = reason_dicts
    return {name: first[name] for name in first if all(name in other for other in others)}


@dataclass(frozen=True)
class Settings(SettingsSchema):
    """The settings of one experiment, which has a run for each method on each replicate.

    A method is one of the alternatives that the experiment compares, such as a reward or an ε.
    A replicate is an independent repetition, such as a world. Every `method` parameter below is
    an element of `methods`.

    Attributes:
        domain: The domain's name.
        method_setting: The repeatable setting that lists the methods, such as "reward".
        all_method_settings: The settings that together define a method, if there are several.
        replicate_name: The name of a trace's second dimension, such as "world".
        iteration_name: The unit of a run's progress, such as "generation". Its plural is the
            setting that holds the run's length.
        results_version: Increment this when a default changes, or when code that all methods share
            changes their results. Traces of another version are never resumed, reused or pooled.
    """

    domain: ClassVar[str]
    method_setting: ClassVar[str]
    all_method_settings: ClassVar[tuple[str, ...]] = ()
    replicate_name: ClassVar[str]
    iteration_name: ClassVar[str]
    results_version: ClassVar[int] = 1

    # Construction

    @classmethod
    def from_options(cls, config: str | os.PathLike[str] | None = None, **options: Any) -> Self:
        """Return validated settings from the TOML file `config`, overridden by raw `options`."""
        return cls.from_values(cls.collect_user_values(config, **options))

    @classmethod
    def from_values(cls, user_values: Mapping[str, Any]) -> Self:
        """Return validated settings from parsed `user_values`.

        Raise InputError if the values are inconsistent, or if one of them would have no effect.
        """
        settings = cls.from_values_unchecked(user_values).validate_and_derive(set(user_values))
        if reasons := settings.find_ignored_values(user_values):
            name = next(iter(reasons))
            raise InputError(f"{format_option_name(name)} has no effect here: {reasons[name]}")
        return settings

    @classmethod
    def from_values_unchecked(cls, user_values: Mapping[str, Any]) -> Self:
        """Return settings from parsed `user_values`, which override the values of their preset.

        The values are not checked against each other, and derived values are not filled in.
        """
        preset = cls.presets[user_values.get("preset", DEFAULT_PRESET)]
        values = cls.parse_values(preset) | dict(user_values)
        values.pop("preset", None)
        return cls(**nest_params(values))

    @classmethod
    def collect_user_values(
        cls, config: str | os.PathLike[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        """Return the parsed values of the TOML file `config`, overridden by raw `options`."""
        table = read_toml(config) if config else {}
        required_keys = table.pop(REQUIRES_KEY, [])
        user_values = cls._merge_values(
            cls.parse_values(table, config or ""), cls.parse_values(options)
        )
        cls.check_required(required_keys, user_values, config or "")
        return user_values

    @classmethod
    def _merge_values(
        cls, file_values: dict[str, Any], option_values: dict[str, Any]
    ) -> dict[str, Any]:
        """Return `file_values` overridden by `option_values`.

        If the options replace a method, the file's parameters for that method are dropped.
        """
        merged_values = file_values | option_values
        if not file_values:
            return merged_values
        file_settings = cls.from_values_unchecked(file_values)
        ignored_names = (
            cls.from_values_unchecked(merged_values).find_ignored_values(file_values).keys()
        )
        newly_ignored_names = ignored_names - file_settings.find_ignored_values(file_values).keys()
        return {
            name: value
            for name, value in merged_values.items()
            if name not in newly_ignored_names
            or name in option_values
            or file_settings.get_category(name, *file_settings.methods)
            is not SettingCategory.METHOD
        }

    def validate_and_derive(self, specified_names: set[str]) -> Self:
        """Check the settings against each other, and return them with derived values filled in.

        `specified_names` are the settings that the user set. Raise InputError on a conflict.
        """
        return self

    def replace_values(self, **values: Any) -> Self:
        """Return a copy with the parsed `values`, keyed by field name or `param.NAME`."""
        return dataclasses.replace(self, **nest_params(values, getattr(self, PARAM_FIELD, ())))

    # Values

    @classmethod
    @cache
    def get_defaults(cls) -> dict[str, Any]:
        """Return every setting's value under the default preset, including derived values."""
        return cls.from_values({}).get_values()

    def get_values(self) -> dict[str, Any]:
        """Return every setting's value, by name."""
        return {name: getattr(self, name) for name in self.get_declarations()}

    def get_explicit_values(self) -> dict[str, Any]:
        """Return every setting's value as a user would specify it: None if it is derived."""
        return self.get_values()

    @property
    def params(self) -> dict[str, Any]:
        """A new dict of the user parameters. A domain declares them as the field `param`."""
        return dict(getattr(self, PARAM_FIELD, ()))

    def expand_params(
        self, values: Mapping[str, Any], param_names: Iterable[str] = ()
    ) -> dict[str, Any]:
        """Return `values` with `param` replaced by a `param.NAME` item for each user parameter.

        Each `param.NAME` in `param_names` that these settings lack is included as None.
        """
        built_in_values = {name: value for name, value in values.items() if name != PARAM_FIELD}
        return built_in_values | dict.fromkeys(param_names) | flatten_params(self.params.items())

    # Methods, replicates and iterations

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Settings are immutable, so a copy of whatever holds them shares them."""
        return self

    @property
    def methods(self) -> tuple[Any, ...]:
        """The methods, in the order of a trace's first dimension."""
        return tuple(getattr(self, self.method_setting))

    @property
    def method_dimension(self) -> str:
        """The name of a trace's first dimension."""
        return self.method_setting

    @property
    def replicates(self) -> range:
        """The replicate numbers, in the order of a trace's second dimension."""
        raise NotImplementedError

    @property
    def iteration_count(self) -> int:
        """The number of iterations (generations or steps) in a complete run."""
        return int(getattr(self, f"{self.iteration_name}s"))

    @property
    def budget(self) -> int:
        """The amount of training experience in one run; by default, the number of iterations."""
        return self.iteration_count

    def list_trained_seeds(self) -> list[int]:
        """Return the seeds on whose replicates a run's initial policies were already trained."""
        return []

    def get_method_values(self, method: Any) -> dict[str, Any]:
        """Return the setting values that define `method`, with None for any that doesn't apply."""
        return {self.method_setting: method}

    def select_methods(self, methods: Iterable[Any]) -> Self:
        """Return the settings of the smallest experiment that includes all of `methods`."""
        values_by_method = list(map(self.get_method_values, methods))
        replacements = {}
        for name in values_by_method[0]:
            values = [method_values[name] for method_values in values_by_method]
            if distinct_values := dict.fromkeys(value for value in values if value is not None):
                replacements[name] = tuple(distinct_values)
        return self.replace_values(**replacements)

    def get_method_label(self, method: Any) -> Any:
        """Return the coordinate of `method` on a trace's first dimension: a number or a string."""
        return method if isinstance(method, (int, float)) else str(method)

    def get_method_record(self, method: Any) -> dict[str, Any]:
        """Return the JSON items that identify `method` in a report."""
        record = {self.method_dimension: self.get_method_label(method)}
        if self.method_dimension != self.method_setting:
            record |= {
                name: to_json_value(value) for name, value in self.get_method_values(method).items()
            }
        return record

    def list_registry_values(self, registry: Registry[Any], method: Any) -> Sequence[Any]:
        """Return the values of the setting of `registry` that the runs of `method` use."""
        name = registry.setting_name
        return [self.get_method_values(method).get(name, getattr(self, name))]

    # User-defined functions and input files

    def list_method_functions(self, method: Any) -> dict[Source, SettingCategory]:
        """Return the user-defined functions that the runs of `method` call, with categories."""
        return {}

    def list_functions(self) -> dict[Source, SettingCategory]:
        """Return the user-defined functions that any run calls, with their categories."""
        return self._collect_functions(self.methods)

    def _collect_functions(self, methods: Iterable[Any]) -> dict[Source, SettingCategory]:
        return dict(
            item for method in methods for item in self.list_method_functions(method).items()
        )

    def list_function_settings(self, method: Any) -> set[str]:
        """Return the built-in parameters that only user-defined functions of `method` may read."""
        names: set[str] = set()
        for registry in self.registries:
            values = self.list_registry_values(registry, method)
            if any(isinstance(value, Source) for value in values):
                field_names = {
                    field.name
                    for value in values
                    for field in dataclasses.fields(registry.get_method_class(value))
                }
                names |= registry.get_parameter_fields().keys() - field_names
        return names

    def map_sources(self, convert: Callable[[Source], Source]) -> Self:
        """Return a copy with `convert` applied to every `Source` in the values."""

        def convert_value(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(convert_value, value))
            return convert(value) if isinstance(value, Source) else value

        converted_values = {name: convert_value(value) for name, value in self.get_values().items()}
        return dataclasses.replace(self, **converted_values)

    def list_files(self) -> list[Source]:
        """Return every input file of these settings, including imported user modules."""
        files: list[Source] = []

        def collect_files(source: Source) -> Source:
            files.extend(source.files)
            return source

        self.map_sources(collect_files)
        return files

    # Which settings affect which runs

    def get_category(self, name: str, *methods: Any) -> SettingCategory | None:
        """Return the category of the setting `name` in the runs of `methods`.

        A user-defined function is assumed to read every user parameter. A specified user parameter
        has category TASK if there is a user-defined objective, unless the behavioural check showed
        that the objective ignores it. Otherwise it has category METHOD, or None if the runs call
        no user-defined function.
        """
        if not is_param(name):
            return self.find_setting(name).category
        param_name = name.removeprefix(PARAM_PREFIX)
        functions = self._collect_functions(methods)
        for function, function_category in functions.items():
            is_ignored = function.behaviour and param_name in function.behaviour.unread_params
            if (
                function_category is SettingCategory.TASK
                and param_name in self.params
                and not is_ignored
            ):
                return SettingCategory.TASK
        return SettingCategory.METHOD if functions else None

    def find_unused_settings(self, method: Any) -> dict[str, str]:
        """Return {name: reason} for the settings that don't affect the runs of `method`."""
        reasons: dict[str, str] = {}
        for registry in self.registries:
            values = self.list_registry_values(registry, method)
            reasons |= _intersect_reasons(
                [registry.find_unused_parameters(value, self) for value in values]
            )
        for name in flatten_params(self.params.items()):
            if self.get_category(name, method) is None:
                reasons[name] = "only a user-defined function reads parameters"
        return reasons

    def find_ignored_values(self, user_values: Mapping[str, Any]) -> dict[str, str]:
        """Return {name: reason} for `user_values` that differ from the preset but affect no run."""
        preset_settings = self.from_values_unchecked(
            {"preset": user_values.get("preset", DEFAULT_PRESET)}
        )
        reasons = _intersect_reasons([self.find_unused_settings(method) for method in self.methods])
        return {
            name: reason
            for name, reason in reasons.items()
            if name in user_values
            and (is_param(name) or user_values[name] != getattr(preset_settings, name))
        }

    # Serialisation

    def _convert_params_to_dict(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | {PARAM_FIELD: self.params} if PARAM_FIELD in values else values

    def to_record(self) -> dict[str, Any]:
        """Return the values for a JSON report, with each file or function as its label."""
        json_values = {name: to_json_value(value) for name, value in self.get_values().items()}
        return self._convert_params_to_dict(json_values)

    def to_json(self, extra_values: Mapping[str, Any] | None = None) -> str:
        """Return JSON of the values, with the contents of input files, and of `extra_values`."""
        values = self._convert_params_to_dict(self.get_values()) | dict(extra_values or {})
        return json.dumps(values, default=Source.to_record)

    @classmethod
    def from_json_values(cls, json_values: Mapping[str, Any]) -> Self:
        """Return settings from `json_values`, the decoded result of `to_json`.

        A setting that is absent has its default.
        """

        def decode_value(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(decode_value, value))
            return Source.from_record(value) if isinstance(value, dict) else value

        json_values = dict(json_values)
        json_values |= flatten_params(json_values.pop(PARAM_FIELD, {}).items())
        values = {name: decode_value(value) for name, value in json_values.items()}
        return cls(**nest_params(values))

    # Versions and hashes

    def get_method_versions(
        self, methods: Iterable[Any], stored_versions: Mapping[str, int] | None = None
    ) -> dict[str, int]:
        """Return {name: results version} for the `Method` classes that the runs of `methods` use.

        The versions are the current ones, or those in a trace's `stored_versions` if that is not
        None. Entries with version 1 are omitted.
        """
        method_classes: list[type[Method]] = [
            registry.get_method_class(value)
            for method in methods
            for registry in self.registries
            for value in self.list_registry_values(registry, method)
        ]
        versions_by_name = {}
        for method_class in method_classes:
            if stored_versions is None:
                versions_by_name[method_class.name] = method_class.get_version(self)
            else:
                versions_by_name[method_class.name] = stored_versions.get(method_class.name, 1)
        return {name: version for name, version in versions_by_name.items() if version > 1}

    def compute_identity_hash(self) -> str:
        """Return a hash of the settings and results versions, which determine the results.

        Settings at their default are omitted, so that adding a setting changes no existing hash.
        """
        default_values = self.get_defaults()
        changed_values = {
            name: value
            for name, value in self.get_values().items()
            if value != default_values[name]
        }
        hash_inputs = [self.domain, self.results_version, changed_values]
        if method_versions := self.get_method_versions(self.methods):
            hash_inputs.append(method_versions)
        encoded = json.dumps(hash_inputs, sort_keys=True, default=lambda source: source.digest)
        return _compute_short_hash(encoded)

    def get_behaviours(self) -> list[str | None]:
        """Return the output digest of each of `list_functions`; None if it was not probed."""
        return [
            source.behaviour.outputs if source.behaviour else None
            for source in self.list_functions()
        ]

    def compute_trace_hash(self) -> str:
        """Return the identity hash, combined with `get_behaviours` if that is not empty."""
        if not (behaviours := self.get_behaviours()):
            return self.compute_identity_hash()
        return _compute_short_hash(json.dumps([self.compute_identity_hash(), behaviours]))
