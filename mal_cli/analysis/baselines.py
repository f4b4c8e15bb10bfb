"""Selection of the baseline that each group is tested against, without confounding settings."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from ..config.setting_field import SettingCategory, format_setting_key, format_setting_value
from ..errors import InputError
from .selection import parse_conditions
from .study import RunGroup, Study


def _find_differing_settings(
    study: Study, group: RunGroup, baseline: RunGroup, excluded_names: Collection[str]
) -> list[str]:
    """Return the settings that `group` and `baseline` both use, with different values.

    `excluded_names`, and the settings that are derived from them, are omitted.
    """
    differing_names = []
    for name in study.differing_settings:
        if name in excluded_names or name not in group.settings or name not in baseline.settings:
            continue
        explicit_values = {group.explicit_settings[name], baseline.explicit_settings[name]}
        is_derived_from_excluded = None in explicit_values and any(
            source_name in excluded_names
            for source_name in study.schema.find_setting(name).depends_on
        )
        if (
            group.settings[name] != baseline.settings[name]
            and len(explicit_values) > 1
            and not is_derived_from_excluded
        ):
            differing_names.append(name)
    return differing_names


def _find_confounding_settings(
    study: Study, group: RunGroup, baseline: RunGroup, excluded_names: Collection[str]
) -> list[str]:
    """Return the task and budget settings that differ between `group` and `baseline`.

    `excluded_names` are omitted. Budget settings count only if the total budgets differ.
    """
    categories = {
        name: (
            SettingCategory.TASK
            if baseline.get_setting_category(name) is SettingCategory.TASK
            else group.get_setting_category(name)
        )
        for name in _find_differing_settings(study, group, baseline, excluded_names)
    }
    baseline_budget_values = {
        name: baseline.settings[name]
        for name, category in categories.items()
        if category is SettingCategory.BUDGET
    }
    settings = group.runs[0].trace.settings
    has_equal_budget = (
        not baseline_budget_values
        or settings.budget == settings.replace_values(**baseline_budget_values).budget
    )
    return [
        name
        for name, category in categories.items()
        if category is SettingCategory.TASK
        or (category is SettingCategory.BUDGET and not has_equal_budget)
    ]


def is_comparable(study: Study, group: RunGroup, other_group: RunGroup) -> bool:
    """Return whether `group` and `other_group` have the same task, budget and metric unit."""
    if study.get_unit(group) != study.get_unit(other_group):
        return False
    return not _find_confounding_settings(study, group, other_group, ())


def _select_baseline(
    study: Study, group: RunGroup, candidates: list[RunGroup], excluded_names: Collection[str]
) -> RunGroup | str:
    """Return the baseline of `group` among `candidates`, or the reason why there is none."""
    unit = study.get_unit(group)
    candidates = [candidate for candidate in candidates if study.get_unit(candidate) == unit]
    if not candidates:
        unit_names = " and ".join(study.metric.unit_settings)
        return f"each {unit_names} has its own unit of {study.metric.name}"

    confounders = [
        (candidate, _find_confounding_settings(study, group, candidate, excluded_names))
        for candidate in candidates
    ]
    unconfounded = [candidate for candidate, names in confounders if not names]
    if not unconfounded:
        closest_candidate, names = min(confounders, key=lambda item: len(item[1]))
        group_labels = study.get_group_labels(group)
        baseline_labels = study.get_group_labels(closest_candidate)
        return "; ".join(
            f"{format_setting_key(name)} is {format_setting_value(group_labels[name])}, "
            f"the baseline's {format_setting_value(baseline_labels[name])}"
            for name in names
        )

    exact_matches = [
        candidate
        for candidate in unconfounded
        if not _find_differing_settings(study, group, candidate, excluded_names)
    ]
    matches = exact_matches or unconfounded
    if len(matches) == 1:
        return matches[0]
    ambiguous_names = [
        name
        for name in study.differing_settings
        if len({match.settings.get(name) for match in matches}) > 1
    ]
    if not ambiguous_names:  # the matches differ only in their results versions
        return max(matches, key=lambda match: match.versions)
    formatted_names = " and ".join(map(format_setting_key, ambiguous_names))
    return f"{len(matches)} groups fit; name {formatted_names} in --baseline too"


def _infer_setting_name(study: Study, value_text: str) -> str:
    """Return the method setting that accepts `value_text`, a VALUE without NAME=."""
    for name in study.schema.all_method_settings:
        with suppress(InputError):
            study.schema.find_setting(name).parse_value(value_text)
            return name
    return study.method_setting


def select_baselines(study: Study, baseline_specs: Iterable[str]) -> list[RunGroup | str]:
    """Return the baseline of each group of `study`, or the reason why it has none.

    A baseline has the values of `baseline_specs` (NAME=VALUE, or a method's VALUE) and otherwise
    the group's task and budget. If several do, the one with the group's hyperparameters is used.
    """
    condition_specs = [
        spec if "=" in spec else f"{_infer_setting_name(study, spec)}={spec}"
        for spec in baseline_specs
    ]
    available_values = {
        name: values
        for name, values in study.setting_values.items()
        if name != study.schema.replicate_name
        and study.schema.find_setting(name).category is not SettingCategory.SAMPLING
    }
    allowed = parse_conditions(
        study.schema, condition_specs, "--baseline", available_values, study.explicit_values
    )
    candidates = [
        group
        for group in study.groups
        if all(name in group.settings and group.settings[name] in allowed[name] for name in allowed)
    ]
    if not candidates:
        raise InputError(f"--baseline: no runs have {', '.join(condition_specs)}")
    remaining_settings = {
        (group.versions, *(item for item in group.settings.items() if item[0] not in allowed))
        for group in candidates
    }
    if len(remaining_settings) < len(candidates):
        raise InputError(
            f"--baseline: {', '.join(condition_specs)} matches several groups whose other "
            "settings are identical; specify one value per setting"
        )
    candidate_ids = set(map(id, candidates))
    return [
        group if id(group) in candidate_ids else _select_baseline(study, group, candidates, allowed)
        for group in study.groups
    ]
