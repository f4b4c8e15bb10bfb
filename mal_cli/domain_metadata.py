"""The part of the domain interface that does not refer to traces, studies or other results."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .config.settings import Settings


class DomainMetadata:
    """A domain's settings class, and the names, labels and colours that its results use."""

    schema: ClassVar[type[Settings]]
    metric_names: ClassVar[tuple[str, ...]]  # for `--help`; the default settings' metric is first
    plot_kinds_help: ClassVar[str] = "curves"  # the values of `mal plot --kind`, for `--help`
    summary_metrics: ClassVar[
        tuple[str, ...]
    ] = ()  # the metrics that a summary averages; () for all
    # The variables that count anomalies, with the text printed after a count. A trace may lack any.
    anomaly_counters: ClassVar[Mapping[str, str]] = {"nonfinite": "values were not finite"}
    # By setting: the text before its value in a legend.
    legend_prefixes: ClassVar[Mapping[str, str]] = {}
    axis_labels: ClassVar[Mapping[str, str]] = {}  # by setting
    # The setting whose values `mal tune` tunes; "" for the method's.
    tuned_setting: ClassVar[str] = ""

    @property
    def name(self) -> str:
        return self.schema.domain

    def get_method_colour(self, method: Any) -> str | None:
        """Return the Matplotlib colour of `method` in every figure, or None to use the palette."""
        return None
