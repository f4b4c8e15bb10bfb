"""Click classes and option decorators that commands share, including those for settings."""

from collections.abc import Callable, Collection
from typing import Any

import click
from click.core import ParameterSource

from ..config.params import ParamAssignments
from ..config.schema import ALTERNATIVE_SPELLINGS
from ..config.setting_field import (
    Setting,
    format_option_name,
    format_setting_key,
    format_setting_value,
)
from ..config.settings import Settings
from ..config.validators import Choice, Flag, RepeatedOption
from ..domain import Domain
from ..domains import DOMAINS
from ..errors import InputError, make_unknown_name_error

Decorator = Callable[[Any], Any]


class SectionedOption(click.Option):
    """An option that `--help` lists under the heading `section`."""

    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class SettingOption(SectionedOption):
    """An option that is generated from a setting."""


class SectionedCommand(click.Command):
    """A command that lists its options by section and rejects repeats of single-valued options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            try:
                _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
            except click.NoSuchOption as error:
                if synonym := self._find_synonym(error.option_name):
                    raise make_unknown_name_error(
                        "option", error.option_name, (), format_option_name(synonym)
                    ) from None
                raise
            _reject_repeated_options(occurrences)
        return super().parse_args(ctx, args)

    def _find_synonym(self, option_name: str) -> str | None:
        """Return this command's parameter that a domain lists as a synonym of `option_name`."""
        parameter_names = {parameter.name for parameter in self.params}
        for domain in DOMAINS.values():
            synonym = domain.schema.synonyms.get(option_name.lstrip("-"))
            if synonym and synonym in parameter_names:
                return synonym
        return None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records_by_section: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                section = getattr(parameter, "section", "Options")
                records_by_section.setdefault(section, []).append(record)
        for section, records in records_by_section.items():
            with formatter.section(section):
                formatter.write_dl(records)


def _reject_repeated_options(occurrences: list[click.Parameter]) -> None:
    """Raise `InputError` if one of `occurrences` would silently override an earlier one."""
    for parameter in occurrences:
        is_idempotent_flag = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
        if occurrences.count(parameter) == 1 or parameter.multiple or is_idempotent_flag:
            continue
        option_name = parameter.opts[0]
        message = f"{option_name} is given more than once"
        if isinstance(parameter, SettingOption) or parameter.name == "preset":
            message += f"; to try several, use mal sweep --vary {option_name[2:]}=A,B"
        raise InputError(message)


class SectionedGroup(SectionedCommand, click.Group):
    """A command group that lists its subcommands before its sections of options."""

    command_class = SectionedCommand
    group_class = type  # Click's notation for subgroups of this same class

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


def _compose_decorators(*decorators: Decorator) -> Decorator:
    """Return a decorator that is equivalent to stacking `decorators` from top to bottom."""

    def apply_decorators(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def _add_setting_option(setting: Setting, displayed_default: Any) -> Decorator:
    validator = setting.validator
    option_name = format_option_name(setting.name)
    help_text = setting.help
    if isinstance(getattr(validator, "item", validator), Choice):
        help_text += f": {validator.limits}"
    help_text += "."
    if displayed_default not in (None, ()):
        help_text += f"  [default: {format_setting_value(displayed_default).replace('/', ',')}]"
    attributes: dict[str, Any] = dict(cls=SettingOption, section=setting.section, help=help_text)
    if isinstance(validator, Flag):
        return click.option(
            f"{option_name}/--no-{format_setting_key(setting.name)}", default=None, **attributes
        )
    return click.option(
        option_name,
        *(
            format_option_name(alias)
            for alias, name in ALTERNATIVE_SPELLINGS.items()
            if name == setting.name
        ),
        metavar=validator.metavar,
        multiple=isinstance(validator, (RepeatedOption, ParamAssignments)),
        **attributes,
    )


def add_settings_options(
    schema: type[Settings],
    included_names: Collection[str] = (),
    excluded_names: Collection[str] = (),
    **displayed_defaults: Any,
) -> Decorator:
    """Return a decorator that adds `--preset`, `--config` and one option per setting.

    The command receives the values unparsed.

    Args:
        schema: The settings class.
        included_names: The names of the settings to add; by default all.
        excluded_names: The names of the settings to omit.
        **displayed_defaults: Defaults for `--help` to show instead of the settings' defaults.
    """
    setting_options = [
        _add_setting_option(setting, displayed_defaults.get(setting.name, setting.default))
        for setting in schema.get_declarations().values()
        if (not included_names or setting.name in included_names)
        and setting.name not in excluded_names
    ]
    return _compose_decorators(
        click.option(
            "--preset",
            metavar="NAME",
            help=f"The base settings: {', '.join(schema.presets)}.  [default: paper]",
        ),
        click.option(
            "--config", metavar="FILE", help="A TOML file of settings. Options override it."
        ),
        *setting_options,
    )


def select_specified_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that the user specified: those that are not None or ()."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def reject_unused_options(names: Collection[str], reason: str) -> None:
    """Raise `InputError` with `reason` if any of the options `names` is on the command line."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise InputError(f"{format_option_name(name)} has no effect here: {reason}")


def format_help_by_domain(describe_domain: Callable[[Domain], str]) -> str:
    """Return a help text with one sentence per domain, from `describe_domain`."""
    return " ".join(
        f"{name.capitalize()}: {describe_domain(domain)}." for name, domain in DOMAINS.items()
    )


def format_metric_names(domain: Domain) -> str:
    """Return the metrics of `domain` as a list for `--help`, with the default marked."""
    return ", ".join(domain.metric_names).replace(",", " (default),", 1)


def add_out_option(help_text: str, **attributes: Any) -> Decorator:
    """Return a decorator that adds `--out`, with `help_text` and further Click `attributes`."""
    return click.option("--out", metavar="PATH", help=help_text, show_default=True, **attributes)


def _add_section_option(section: str, *names: str, **attributes: Any) -> Decorator:
    return click.option(*names, cls=SectionedOption, section=section, **attributes)


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
quiet_option = click.option("--quiet", is_flag=True, help="Suppress progress and log messages.")
jobs_option = click.option(
    "--jobs", metavar="N", help="The number of threads.  [default: the CPUs this process may use]"
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)
execution_options = _compose_decorators(
    jobs_option,
    click.option(
        "--checkpoint-every",
        metavar="SECONDS",
        default="30",
        show_default=True,
        help="The interval between checkpoints of unfinished runs.",
    ),
    click.option("--force", is_flag=True, help="Overwrite an output file that has other contents."),
    quiet_option,
    json_option,
)
run_options = _compose_decorators(
    add_out_option("The trace file (ending in .h5), or a directory for it.", default="runs"),
    execution_options,
)
selection_options = _compose_decorators(
    click.argument("traces", metavar="TRACE...", nargs=-1, required=True),
    click.option("--metric", metavar="NAME", help=format_help_by_domain(format_metric_names)),
    click.option(
        "--where",
        metavar="NAME=VALUE",
        multiple=True,
        help="Select the runs with this setting, world or run. Commas separate alternatives.",
    ),
)
label_options = _compose_decorators(
    _add_section_option(
        "Labels",
        "--label",
        metavar="VALUE=TEXT",
        multiple=True,
        help="The label of a value: global=G, or NAME=VALUE=TEXT. "
        "The name of a setting or metric sets the title of its axis or column: score=Return.",
    ),
    _add_section_option(
        "Labels",
        "--order",
        metavar="[NAME=]A,B",
        multiple=True,
        help="List these values first, in this order.",
    ),
    _add_section_option(
        "Labels", "--math", is_flag=True, help="Typeset $...$ in labels as mathematics."
    ),
)
figure_options = _compose_decorators(
    _add_section_option(
        "Figure", "--size", metavar="WxH", help="The size in inches, including the legend."
    ),
    _add_section_option(
        "Figure", "--panels", metavar="SETTING", help="Draw one panel per value of this setting."
    ),
    _add_section_option(
        "Figure",
        "--log",
        metavar="x|y|xy|none",
        help="The logarithmic axes.  [default: errors and settings that span orders of magnitude]",
    ),
    _add_section_option(
        "Figure", "--smooth", metavar="N", help="Plot a moving average over N generations or steps."
    ),
    _add_section_option("Figure", "--title", metavar="TEXT", help="The figure's title."),
    _add_section_option("Figure", "--xlabel", metavar="TEXT", help="The label of the x axis."),
    _add_section_option("Figure", "--ylabel", metavar="TEXT", help="The label of the y axis."),
)
