"""The schema of a trace's arrays: their dimensions, dtypes and coordinates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .config.settings import Settings


class Variable(NamedTuple):
    """An array of a trace. Its leading dimensions are the method, the replicate, or both."""

    dims: tuple[str, ...]
    dtype: Any

    def make_blank(self, shape: list[int]) -> NDArray[Any]:
        """Return an array of `shape` filled with NaN, or with 0 if the dtype is not a float."""
        return np.full(shape, np.nan if np.dtype(self.dtype).kind == "f" else 0, self.dtype)


class Layout(NamedTuple):
    """The coordinates and variables of a domain's trace for particular settings."""

    coordinates: dict[str, Sequence[Any]]  # the labels along each dimension
    variables: dict[str, Variable]

    def add_run_dimensions(self, settings: Settings) -> "Layout":
        """Return a copy with the method and replicate coordinates of `settings`, and `done`."""
        run_coordinates = {
            settings.method_dimension: list(map(settings.get_method_label, settings.methods)),
            settings.replicate_name: settings.replicates,
        }
        done = Variable((settings.method_dimension, settings.replicate_name), np.int64)
        return Layout(run_coordinates | self.coordinates, self.variables | {"done": done})
