"""The validator of `--from`."""

import os
from pathlib import Path
from typing import Any

from ..config.source import Source
from ..config.validators import CURRENT_DIRECTORY, Validator


class ChampionsValidator(Validator):
    """Converts a trace, or the path of one, to a `Source` that contains its champions."""

    metavar = "TRACE"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Source:
        # These modules import NumPy, which would slow down --help.
        from ..results.trace import Trace
        from . import champions

        if isinstance(raw, Source):
            return raw
        if isinstance(raw, Trace):
            return champions.export_champions(raw)
        return champions.read_champions(base_directory / os.path.expanduser(str(raw)))

    def is_valid(self, stored: Any) -> bool:
        from .champions import is_valid_record

        return isinstance(stored, Source) and is_valid_record(stored.data)
