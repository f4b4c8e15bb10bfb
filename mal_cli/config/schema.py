"""The schema of a domain's settings: looking up their declarations and parsing raw values."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from ..errors import InputError, make_unknown_name_error
from .params import PARAM_FIELD, PARAM_PREFIX, ParamValue, flatten_params, parse_param_name
from .registry import Registry
from .setting_field import Setting, format_setting_key
from .toml import REQUIRES_KEY
from .validators import Choice

ALTERNATIVE_SPELLINGS = {"optimizer": "optimiser"}  # {alternative spelling: setting name}
DEFAULT_PRESET = "paper"


def _prefix_origin(origin: str, message: str) -> str:
    return f"{origin}: {message}" if origin else message


@dataclass(frozen=True)
class SettingsSchema:
    """The class-level part of `Settings`, which depends on the declared fields but on no value.

    Attributes:
        presets: The raw values that each `--preset` sets.
        synonyms: Maps another domain's setting name to the name that an error should suggest.
        sections: The order of the option sections. Unlisted sections follow these.
        registries: The method registries, whose parameters become fields of the subclass.
        retired_settings: Parameters of methods that have been removed, by name. They are not
            fields, but traces and configs of earlier releases contain them.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {DEFAULT_PRESET: {}}
    synonyms: ClassVar[dict[str, str]] = {}
    sections: ClassVar[tuple[str, ...]] = ()
    registries: ClassVar[tuple[Registry[Any], ...]] = ()
    retired_settings: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        """Add a field for each parameter of each registered method, before `@dataclass` runs."""
        for registry in vars(cls).get("registries", ()):
            for name, field in registry.get_parameter_fields().items():
                cls.__annotations__[name] = field.type
                field_copy = dataclasses.field(default=field.default, metadata=field.metadata)
                setattr(cls, name, field_copy)

    @classmethod
    @cache
    def get_declarations(cls) -> dict[str, Setting]:
        """Return every setting's declaration by name, ordered by section."""
        declarations = [Setting.from_field(field) for field in dataclasses.fields(cls)]
        sections = [*cls.sections, *(declaration.section for declaration in declarations)]
        declarations.sort(key=lambda declaration: sections.index(declaration.section))
        return {declaration.name: declaration for declaration in declarations}

    @classmethod
    def find_setting(cls, key: str, origin: str = "") -> Setting:
        """Return the declaration that `key` names, even a retired one, or raise InputError.

        Args:
            key: A setting's name, in any case and with hyphens or underscores, or `param.NAME`.
            origin: The file or option that supplied `key`, for error messages.
        """
        declarations = cls.get_declarations()
        prefix, dot, param_name = key.strip().partition(".")
        if prefix.lower() == PARAM_FIELD and PARAM_FIELD in declarations:
            if not dot:
                raise InputError(
                    _prefix_origin(origin, f"name one parameter, as in {PARAM_PREFIX}NAME")
                )
            name = PARAM_PREFIX + parse_param_name(param_name)
            return declarations[PARAM_FIELD]._replace(
                name=name, default=None, validator=ParamValue()
            )
        name = key.strip().lower().replace("-", "_")
        if (canonical_name := ALTERNATIVE_SPELLINGS.get(name, name)) in declarations:
            return declarations[canonical_name]
        if name in cls.retired_settings:
            return cls.retired_settings[name]
        valid_keys = list(map(format_setting_key, declarations))
        error = make_unknown_name_error("setting", key, valid_keys, cls.synonyms.get(name))
        raise InputError(_prefix_origin(origin, str(error)))

    @classmethod
    def check_not_retired(cls, name: str, origin: str = "") -> None:
        """Raise InputError if the setting `name` is retired. `origin` is its file or option."""
        if name in cls.retired_settings:
            message = f"{format_setting_key(name)} has been removed, so omit it; see CHANGELOG.md"
            raise InputError(_prefix_origin(origin, message))

    @classmethod
    def parse_values(
        cls, raw_values: Mapping[str, Any], config: str | os.PathLike[str] = ""
    ) -> dict[str, Any]:
        """Return the validated `raw_values`, keyed by field name.

        User parameters are flattened to `param.NAME`, so that two results merge name by name.
        A retired setting is omitted if it has its default value, and is otherwise rejected.

        Args:
            raw_values: Command-line options, Python keywords or the table of a TOML file.
            config: The path of that TOML file, if any. Error messages name it, and relative paths
                are resolved against its directory.
        """
        origin = str(config)
        base_directory = Path(config).parent
        values: dict[str, Any] = {}
        for key, raw in raw_values.items():
            normalised_key = key.strip().lower()
            if normalised_key == "preset":
                values["preset"] = Choice(*cls.presets).parse_named_value(
                    raw, _prefix_origin(origin, "preset")
                )
                continue
            if normalised_key == PARAM_FIELD and PARAM_FIELD in cls.get_declarations():
                parsed_values = flatten_params(
                    cls.get_declarations()[PARAM_FIELD].parse_value(raw, base_directory, origin)
                )
            else:
                declaration = cls.find_setting(key, origin)
                value = declaration.parse_value(raw, base_directory, origin)
                if declaration.name in cls.retired_settings and value == declaration.default:
                    continue
                cls.check_not_retired(declaration.name, origin)
                parsed_values = {declaration.name: value}
            if duplicates := parsed_values.keys() & values.keys():
                duplicate_key = format_setting_key(min(duplicates))
                raise InputError(f"{origin or 'the options'}: {duplicate_key} is set twice")
            values |= parsed_values
        return values

    @classmethod
    def check_required(
        cls, required_keys: Any, specified_names: Collection[str], config: str | os.PathLike[str]
    ) -> None:
        """Raise InputError unless `specified_names` includes every setting that `config` requires.

        `required_keys` is the value of the file's `requires` key: one key or a list of keys. They
        name callables and arrays that were passed from Python, which TOML can't represent.
        """
        for key in required_keys if isinstance(required_keys, list) else [required_keys]:
            name = cls.find_setting(str(key), f"{config}: {REQUIRES_KEY}").name
            if name not in specified_names:
                raise InputError(
                    f"{config} needs {format_setting_key(name)}, which was passed from Python "
                    "and can't be stored in TOML; pass it again together with the config"
                )
