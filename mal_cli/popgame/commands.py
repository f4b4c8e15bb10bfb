"""The commands `mal popgame`, `mal popgame bound` and `mal popgame advantage`."""

import dataclasses
from typing import Any

import click
from click.core import ParameterSource

from ..commands.options import (
    SectionedGroup,
    add_settings_options,
    json_option,
    reject_unused_options,
    run_options,
    select_specified_options,
)
from ..config.setting_field import format_option_name
from ..errors import InputError
from .settings import GameSettings

_SIMULATION_OPTIONS = (
    "out",
    "initial_value",
    "steps",
    "burn_in",
    "runs",
    "seed",
    "record_every",
    "min_capacity",
)
_OPTIONS_UNUSED_WITH_COUNTS = (
    "agents",
    "alpha",
    "initial_value",
    "drift",
    "min_capacity",
    "steps",
    "runs",
)


@click.group(
    name="popgame", cls=SectionedGroup, invoke_without_command=True, subcommand_metavar="[COMMAND]"
)
@run_options
@add_settings_options(GameSettings)
@click.pass_context
def run_popgame(context: click.Context, /, out: str, **options: Any) -> None:
    """Learners that share drifting resources.

    Without a command, play the game. Repeating the command resumes an unfinished trace
    or shows a finished one.
    """
    if context.invoked_subcommand:
        for parameter in context.command.params:
            if context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE:
                raise InputError(
                    f"{parameter.opts[0]} must come after `{context.invoked_subcommand}`"
                )
        return
    from ..commands.session import Session

    Session(options).run_and_summarise(
        GameSettings.from_options(**select_specified_options(options)), out
    )


@run_popgame.command(name="bound")
@click.option(
    "--equation",
    type=click.Choice(["9", "12", "13"]),
    default="13",
    show_default=True,
    help="The bound that determines the best ε.",
)
@click.option(
    "--window",
    metavar="T",
    default="1000",
    show_default=True,
    help="Steps in a batch of eqs. 9 and 12.",
)
@click.option(
    "--fisher",
    metavar="X,...",
    help="g of eq. 8, for all choices or for each.  [default: the game's]",
)
@click.option("--walk-variance", metavar="X", help="σ² of eq. 10.  [default: the game's]")
@click.option("--simulate", is_flag=True, help="Also simulate the game, and recommend an ε.")
@click.option("--plot", metavar="FILE", help="Save a plot as PNG, SVG or PDF.")
@run_options
@add_settings_options(GameSettings, epsilon="0.0001 to 0.3")
def show_bounds(
    equation: str,
    window: str,
    fisher: str | None,
    walk_variance: str | None,
    simulate: bool,
    plot: str | None,
    out: str,
    **options: Any,
) -> None:
    """The paper's bounds on the error, and the best ε.

    With --simulate and a single --epsilon, that value is simulated in addition to the defaults.
    """
    from ..analysis.groups import build_study
    from ..atomic_io import check_output_format
    from ..commands.session import Session
    from ..traces.inputs import check_outputs
    from .bounds import DEFAULT_EPSILONS, Theory
    from .epsilon_selection import recommend_epsilon
    from .theory_tables import build_bound_tables, build_simulation_table

    session = Session(options)
    if not simulate:
        reject_unused_options(_SIMULATION_OPTIONS, "it needs --simulate")
    user_values = GameSettings.collect_user_values(**select_specified_options(options))
    GameSettings.from_values_unchecked(user_values).check_theory_applies()
    settings = GameSettings.from_values({"epsilon": DEFAULT_EPSILONS} | user_values)
    theory = Theory.from_settings(settings, window, fisher, walk_variance)
    equation_number = int(equation)
    if plot:
        check_output_format(plot)  # rejects an unsupported extension before the simulation starts
        check_outputs([plot, out], [session.execution_options.config])
    report = theory.build_report(equation_number, settings.epsilon)
    tables = list(build_bound_tables(report))
    if simulate:
        epsilons = settings.epsilon
        if len(epsilons) == 1:
            epsilons = tuple(sorted({*DEFAULT_EPSILONS, *epsilons}))
        trace = session.run_with_progress(dataclasses.replace(settings, epsilon=epsilons), out)
        report["simulation"] = recommend_epsilon(trace, theory, equation_number)
        tables.append(build_simulation_table(report))
    if plot:
        from ..display import figure_layout
        from .plots import plot_bounds, plot_error

        if simulate:
            figure = plot_error(build_study([trace]), equation_number, theory)
        else:
            figure = plot_bounds({f"eq. {equation}": (theory, equation_number)}, show_terms=True)
        figure_layout.save_figure(figure, plot)
    session.print_report(report, tables)


@run_popgame.command(name="advantage")
@click.argument("trace", required=False)
@click.option("--counts", metavar="N,...", help="Number of other agents greedy on each choice.")
@click.option("--run", metavar="N", help="The run whose final state is analysed.  [default: 0]")
@json_option
@add_settings_options(GameSettings, excluded_names=("record_every", "burn_in"))
def show_advantage(trace: str | None, counts: str | None, run: str | None, **options: Any) -> None:
    """The probability that each choice pays best (eqs. 2 to 5).

    With --counts, show the ideal and practical probabilities. Otherwise also show the learned
    one, at the end of a run of TRACE or of the game that the options describe.
    """
    from ..commands.session import Session
    from ..traces.hdf5 import read_trace
    from .advantage_reports import analyse_counts, analyse_final_state, get_replay_settings
    from .theory_tables import build_advantage_tables

    session = Session(options)
    user_values = select_specified_options(options)
    if counts:
        if trace or run:
            raise InputError("--counts replaces a run, so it can't be used with TRACE or --run")
        reject_unused_options(_OPTIONS_UNUSED_WITH_COUNTS, "--counts replaces a run")
    if trace:
        if conflicting_names := user_values.keys() - {"epsilon"}:
            raise InputError(
                f"{format_option_name(min(conflicting_names))} can't be used with a trace, "
                "which stores its settings"
            )
        settings = get_replay_settings(read_trace(trace, ()), user_values.get("epsilon"))
    else:
        settings = GameSettings.from_options(**user_values)
    report = analyse_counts(settings, counts) if counts else analyse_final_state(settings, run or 0)
    session.print_report(report, build_advantage_tables(report))
