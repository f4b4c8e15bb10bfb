"""Extraction of a trace's stored files, with a config that refers to them. No code is executed."""

import re
import textwrap
from pathlib import Path
from typing import Any

from ..atomic_io import prepare_output_path, write_atomically
from ..config import toml
from ..config.params import PARAM_FIELD
from ..config.setting_field import format_setting_key
from ..config.settings import Settings
from ..config.source import Source
from ..config.toml import REQUIRES_KEY
from ..errors import InputError
from ..results.trace import Trace

_CONFIG_NAME = "config.toml"
_PICKLE_HEADER = "# Given from Python. Its imports and variables are only in the trace's pickle."


def _sanitise_path_component(name: str) -> str:
    """Return `name`, which is untrusted text from a trace, as one safe path component."""
    return re.sub(r"[^\w.-]|^\.|\.$", "_", name[-60:]) or "_"


def _find_minimal_config(settings: Settings) -> dict[str, Any]:
    """Return a preset and the fewest overrides that reproduce `settings`.

    A non-default value that no run uses can only have come from a preset, so the preset that
    leaves the fewest such overrides is preferred.
    """
    explicit_values = settings.get_explicit_values()
    configs = []
    for preset in settings.presets:
        preset_settings = settings.from_values_unchecked({"preset": preset})
        overrides = {
            name: getattr(settings, name) if value is None else value
            for name, value in explicit_values.items()
            if value != getattr(preset_settings, name)
        }
        configs.append({"preset": preset} | overrides)
    return min(configs, key=lambda config: (len(settings.find_ignored_values(config)), len(config)))


class _FileCollector:
    """The files to write. Each source has a subdirectory, so that its imports still resolve."""

    def __init__(self) -> None:
        self.contents: dict[str, str] = {}  # by path relative to the output directory
        self.has_pickle = False  # whether a pickled function was added since this was last reset

    def add_file(self, path: str, content: str) -> str:
        """Store `content`, and return its `path`, renamed if it collides case-insensitively."""
        while path.lower() in map(str.lower, self.contents):
            path = "/_".join(path.rsplit("/", 1))
        self.contents[path] = content
        return path

    def add_sources(self, value: Any, subdirectory: str) -> Any:
        """Add a setting's sources under `subdirectory`, and return `value` with their new paths."""
        if isinstance(value, tuple):
            return [
                self.add_sources(item, f"{subdirectory}-{item_number}")
                for item_number, item in enumerate(value, 1)
            ]
        if not isinstance(value, Source):
            return value
        for module_path, module in value.modules:
            components = map(_sanitise_path_component, module_path.split("/"))
            self.add_file("/".join([subdirectory, *components]), module.text)
        file_name = _sanitise_path_component(Path(value.path).name)
        if value.pickled:
            self.has_pickle = True
            listings = (textwrap.dedent(listing.text).strip() for listing in value.listings)
            file_name += ".py"
            content = "\n\n\n".join([_PICKLE_HEADER, *listings]) + "\n"
        elif value.data:
            file_name += ".json"
            content = value.data
        else:
            content = value.text
        path = self.add_file(f"{subdirectory}/{file_name}", content)
        return f"{path}:{value.function}" if value.function else path


def extract_stored_files(trace: Trace, output_directory: Path) -> list[Path]:
    """Write the config and the stored files of `trace`, and return their paths.

    `output_directory` must be new or empty, so that no file is overwritten and no link followed.
    """
    if output_directory.is_dir() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; specify a new directory")
    settings = trace.settings
    # A config with one of these is rejected, since it can't reproduce the trace.
    retired_overrides = {
        name: value
        for name, value in trace.retired_settings.items()
        if value != settings.retired_settings[name].default
    }
    collector = _FileCollector()
    config_lines, required_names = [], []
    for name, value in (_find_minimal_config(settings) | retired_overrides).items():
        collector.has_pickle = False
        value = (
            settings.params
            if name == PARAM_FIELD
            else collector.add_sources(value, format_setting_key(name))
        )
        config_line = toml.format_toml_line(name, value)
        if collector.has_pickle:  # the source lacks the variables and arguments in the pickle
            required_names.append(format_setting_key(name))
            config_line = f"# {config_line}"
        config_lines.append(config_line)
    if required_names:
        config_lines.append(toml.format_toml_line(REQUIRES_KEY, required_names))
    contents = {output_directory / _CONFIG_NAME: "".join(config_lines)}
    contents |= {output_directory / path: content for path, content in collector.contents.items()}
    for path, content in contents.items():
        prepare_output_path(path)
        write_atomically(path, content.encode(errors="backslashreplace"), replace=False)
    return list(contents)
