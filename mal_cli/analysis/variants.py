"""Separation of runs whose user functions have identical source but different behaviour."""

from dataclasses import replace

from ..config.setting_field import SettingCategory
from ..config.source import Source
from ..results.trace import Trace


def separate_variants(traces: list[Trace]) -> list[Trace]:
    """Return `traces`, with each behaviour of an inconsistent function as a distinct source.

    A function is inconsistent if it returned different outputs for the same probe inputs. So is a
    method's function whose behaviour is recorded in only some traces, because the other traces
    may have rounded its values.
    """
    signatures: dict[tuple[Source, str], set[str | bool]] = {}
    for trace in traces:
        for function, category in trace.settings.list_functions().items():
            if behaviour := function.behaviour:
                key = function, behaviour.shared_inputs
                signatures.setdefault(key, set()).add(behaviour.shared_outputs)
            if category is SettingCategory.METHOD:
                signatures.setdefault((function, ""), set()).add(behaviour is None)
    inconsistent_functions = {
        function for (function, _), values in signatures.items() if len(values) > 1
    }
    if not inconsistent_functions:
        return traces

    def mark_variant(source: Source) -> Source:
        if source not in inconsistent_functions or not source.behaviour:
            return source
        return replace(source, variant=source.behaviour.shared_outputs)

    return [replace(trace, settings=trace.settings.map_sources(mark_variant)) for trace in traces]
