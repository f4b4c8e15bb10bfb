"""`--label` and `--order`: user-defined labels and ordering for the groups of a study."""

from collections.abc import Iterable
from typing import Any

from ..config.setting_field import SettingCategory, format_setting_value
from ..errors import InputError
from .display_options import mark_formulas
from .selection import MAX_LISTED_VALUES, match_values, parse_conditions
from .study import RunGroup, Study


def _match_values_or_empty(study: Study, name: str, value_text: str) -> set[Any]:
    """Return the values of setting `name` that match `value_text`; none if it can't be parsed."""
    aliases = study.explicit_values.get(name, {})
    try:
        return match_values(study.schema, name, value_text, study.setting_values[name], aliases)
    except InputError:
        return set()


def _resolve_selector(study: Study, selector: str, option_name: str) -> tuple[str, set[Any]]:
    """Return the setting name and the values that `selector`, NAME=VALUE or VALUE, refers to."""
    if "=" in selector:
        allowed = parse_conditions(
            study.schema, [selector], option_name, study.setting_values, study.explicit_values
        )
        return allowed.popitem()
    if values := _match_values_or_empty(study, study.method_setting, selector):
        return study.method_setting, values
    matches = {
        name: values
        for name in study.differing_settings
        if (values := _match_values_or_empty(study, name, selector))
    }
    if len(matches) > 1:
        alternatives = " or ".join(f"{name}={selector}" for name in matches)
        raise InputError(f"{option_name}: write {alternatives}")
    if not matches:
        value_texts = dict.fromkeys(
            format_setting_value(value)
            for name in study.differing_settings
            for value in study.setting_values[name]
        )
        listing = ", ".join(list(value_texts)[:MAX_LISTED_VALUES])
        raise InputError(f"{option_name}: no run has {selector}; there are {listing}")
    return matches.popitem()


def _find_title_target(study: Study, key: str) -> str | None:
    """Return the setting, metric or iteration unit that `key` names, unless it names a method."""
    valid_names = [*study.setting_values, *study.domain.metric_names, study.schema.iteration_name]
    for name in key, key.replace("-", "_"):
        if name in valid_names:
            return None if _match_values_or_empty(study, study.method_setting, key) else name
    return None


def _is_implied_by_method_labels(study: Study, name: str) -> bool:
    """Return whether setting `name` is a hyperparameter with one value per labelled method."""
    method_name = study.method_setting
    groups = [group for group in study.groups if name in group.settings]
    method_value_pairs = {(group.settings[method_name], group.settings[name]) for group in groups}
    methods = {method for method, _ in method_value_pairs}
    return (
        name != method_name
        and len(method_value_pairs) == len(methods)
        and all((method_name, method) in study.display_options.labels for method in methods)
        and not any(
            group.get_setting_category(name) in (SettingCategory.TASK, SettingCategory.BUDGET)
            for group in groups
        )
    )


def apply_labels(
    study: Study, label: Iterable[str] = (), order: Iterable[str] = (), math: bool = False
) -> Study:
    """Return a copy of `study` with user-defined labels and group order.

    Args:
        study: The study to label.
        label: VALUE=TEXT or NAME=VALUE=TEXT to label a value; NAME=TEXT to set a title.
        order: V1,V2 or NAME=V1,V2: the values whose groups come first, in that order.
        math: Interpret $...$ in a TEXT as a formula.
    """
    titles, value_labels = {}, {}
    for spec in label:
        key, separator, label_text = (part.strip() for part in spec.partition("="))
        if not separator or not label_text:
            raise InputError(f"--label takes VALUE=TEXT, NAME=VALUE=TEXT or NAME=TEXT: {spec!r}")
        name = _find_title_target(study, key)
        if name in study.setting_values and "=" in label_text:
            value_text, _, label_text = (part.strip() for part in label_text.partition("="))
            key = f"{key}={value_text}"
        elif name:
            titles[name] = mark_formulas(label_text, math)
            continue
        name, values = _resolve_selector(study, key, "--label")
        value_labels.update({(name, value): mark_formulas(label_text, math) for value in values})

    leading_values: dict[str, list[Any]] = {}
    for spec in order:
        key, separator, value_list = spec.rpartition("=")
        for value_text in value_list.split(","):
            name, values = _resolve_selector(study, key + separator + value_text.strip(), "--order")
            leading_values.setdefault(name, []).extend(sorted(values, key=format_setting_value))

    def make_sort_key(group: RunGroup) -> list[int]:
        ranks = []
        for name, values in leading_values.items():
            value = group.settings.get(name)
            ranks.append(values.index(value) if value in values else len(values))
        return ranks

    options = study.display_options._replace(
        titles=titles, labels=value_labels, order=leading_values
    )
    study = study._replace(groups=sorted(study.groups, key=make_sort_key), display_options=options)
    implied_names = [
        name for name in study.differing_settings if _is_implied_by_method_labels(study, name)
    ]
    return study._replace(implied_settings=implied_names)
