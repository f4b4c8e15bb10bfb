"""Assignment of a study's groups to panels and series, and of a style to every series."""

from collections.abc import Sequence
from typing import Any

from ..analysis.study import RunGroup, Study
from ..config.setting_field import SettingCategory, format_setting_key
from ..errors import InputError
from .figure_layout import FigureLayout
from .fonts import escape_figure_text
from .palette import (
    LINE_STYLES,
    PALETTE,
    get_user_style_cycle,
    make_sequential_colours,
    replace_similar_colours,
)

_MAX_SERIES_COUNT = 24

# The groups of one series, and the Matplotlib keywords for its label and style.
Series = tuple[list[RunGroup], dict[str, Any]]


def resolve_setting_name(study: Study, key: str, option_name: str) -> str:
    """Return the canonical name of the setting `key`, which is the value of `option_name`.

    Raises:
        InputError: If the groups of `study` can't differ in that setting.
    """
    name = study.schema.find_setting(key, option_name).name
    if study.schema.find_setting(name).category is SettingCategory.SAMPLING:
        raise InputError(
            f"{option_name}: runs that differ only in {format_setting_key(name)} "
            "are pooled, not compared"
        )
    if not any(name in group.settings for group in study.groups):
        raise InputError(f"{option_name}: none of these runs uses {format_setting_key(name)}")
    return name


def list_setting_values(study: Study, name: str) -> tuple[list[Any], bool]:
    """Return the ordered distinct values of setting `name` in `study`, and if its axis is numeric.

    The axis is categorical if a value is not a number, or if the user ordered or labelled values.
    """
    groups = (group for group in study.groups if name in group.settings)
    values = list(dict.fromkeys(group.settings[name] for group in groups))
    has_only_numbers = all(type(value) in (int, float) for value in values)
    if has_only_numbers:
        values.sort()
    user_order = study.display_options.order.get(name, ())
    values.sort(
        key=lambda value: user_order.index(value) if value in user_order else len(user_order)
    )
    has_user_labels = any(setting_name == name for setting_name, _ in study.display_options.labels)
    return values, has_only_numbers and not user_order and not has_user_labels


def _make_series_key(
    study: Study, group: RunGroup, excluded_names: Sequence[str]
) -> tuple[Any, ...]:
    """Return a key that is equal for groups that differ only in the settings `excluded_names`."""
    key = [group.settings.get(name) for name in study.label_settings if name not in excluded_names]
    key.append(study.has_mixed_versions and group.versions)
    if study.method_setting not in excluded_names:
        key.append(group.settings[study.method_setting])
    return tuple(key)


def split_into_series(study: Study, varied_names: Sequence[str]) -> list[list[RunGroup]]:
    """Partition the groups of `study` into lists that differ only in settings `varied_names`."""
    groups_by_key: dict[tuple[Any, ...], list[RunGroup]] = {}
    for group in study.groups:
        groups_by_key.setdefault(_make_series_key(study, group, varied_names), []).append(group)
    return list(groups_by_key.values())


def assign_method_colours(study: Study, methods: Sequence[Any]) -> dict[Any, Any]:
    """Return the colours that the domain of `study` defines for `methods`, made distinct.

    The result is empty if a method has no colour or the user configured a style cycle.
    """
    colours = {method: study.domain.get_method_colour(method) for method in methods}
    if get_user_style_cycle() or not all(colours.values()):
        return {}
    return dict(zip(colours, replace_similar_colours(list(colours.values())), strict=True))


def _assign_styles(
    study: Study, first_groups: Sequence[RunGroup], varied_names: Sequence[str]
) -> list[dict[str, Any]]:
    """Return a style for every series, given the series' `first_groups`.

    Methods keep their colours if there are enough line styles to distinguish their variants.
    """
    method_name = study.method_setting
    series_count = len(first_groups)
    methods = [group.settings[method_name] for group in first_groups]
    max_variant_count = max(map(methods.count, methods))
    colours = {} if method_name in varied_names else assign_method_colours(study, methods)
    is_coloured_by_method = len(colours) > 1 or len(colours) == series_count == 1
    if is_coloured_by_method and max_variant_count <= len(LINE_STYLES):
        variants = [
            _make_series_key(study, group, [*varied_names, method_name]) for group in first_groups
        ]
        distinct_variants = list(dict.fromkeys(variants))
        if len(distinct_variants) == max_variant_count:
            # A line style denotes the same variant for all methods.
            style_indices = list(map(distinct_variants.index, variants))
        else:
            style_indices = [methods[:index].count(method) for index, method in enumerate(methods)]
        return [
            dict(color=colours[method], linestyle=LINE_STYLES[style_index])
            for method, style_index in zip(methods, style_indices, strict=True)
        ]
    styles = [dict(color=colour) for colour in make_sequential_colours(series_count)]
    if series_count > len(PALETTE):
        for index, style in enumerate(styles):
            style["linestyle"] = LINE_STYLES[index % len(LINE_STYLES)]
    for style, user_style in zip(styles, get_user_style_cycle(), strict=False):
        style.update(user_style)
    return styles


def build_panels(
    study: Study, x_setting: str | None = None
) -> tuple[FigureLayout, list[list[Series]]]:
    """Return a layout of `study` with one panel per value of `--panels`, and every panel's series.

    The groups of a series differ only in `x_setting`. A series has the same style in all panels,
    and one that does not use the `--panels` setting appears in all of them.
    """
    panel_setting = study.display_options.panel_setting and resolve_setting_name(
        study, study.display_options.panel_setting, "--panels"
    )
    if panel_setting and panel_setting == x_setting:
        raise InputError("--panels and --x must be different settings")
    varied_names = [name for name in (x_setting, panel_setting) if name]
    series = split_into_series(study, varied_names)
    if len(series) > _MAX_SERIES_COUNT:
        raise InputError(
            f"{len(series)} series are too many for one figure; "
            "select fewer with --where, or use --x or --panels"
        )
    styles = _assign_styles(study, [groups[0] for groups in series], varied_names)
    panel_values = list_setting_values(study, panel_setting)[0] if panel_setting else [None]
    has_shared_y_axis = study.metric.direction < 0 or study.metric.bounds[1] == 1
    layout = FigureLayout(study.display_options, len(panel_values), sharey=has_shared_y_axis)
    panels = []
    for axes, value in zip(layout.axes, panel_values, strict=True):
        if panel_setting:
            layout.set_panel_title(axes, study.format_legend_entry(panel_setting, value))
        panel = []
        for groups, style in zip(series, styles, strict=True):
            if panel_setting:
                groups = [
                    group for group in groups if group.settings.get(panel_setting, value) == value
                ]
            if groups:
                label = escape_figure_text(study.format_group_title(groups[0], varied_names))
                panel.append((groups, style | dict(label=label)))
        panels.append(panel)
    return layout, panels
