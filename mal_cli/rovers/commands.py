"""The commands `mal rovers train`, `mal rovers replay` and `mal rovers score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from ..commands.options import (
    SectionedGroup,
    add_out_option,
    add_settings_options,
    json_option,
    run_options,
    select_specified_options,
)
from ..learning.options import RULES
from .settings import RoverSettings

if TYPE_CHECKING:
    from .replay import ReplayedEpisode

_SCORING_SETTINGS = [
    *(name for name, field in RoverSettings.get_declarations().items() if field.section == RULES),
    "param",
    "rover_file",
]


@click.group(name="rovers", cls=SectionedGroup)
def rovers_group() -> None:
    """Teams that learn to observe points of interest."""


@rovers_group.command(name="train")
@run_options
@add_settings_options(RoverSettings)
def train_teams(out: str, **options: Any) -> None:
    """Train teams by coevolution.

    Repeating the command resumes an unfinished trace or shows a finished one.
    """
    from ..commands.session import Session
    from .stored_champions import restore_deleted_champions

    session = Session(options)
    user_options = restore_deleted_champions(select_specified_options(options), out)
    session.run_and_summarise(RoverSettings.from_options(**user_options), out)


def _write_episodes(episodes: Sequence["ReplayedEpisode"], out: str, output_format: str) -> None:
    """Write an animation, a policy file or the paths of `episodes` to the file `out`."""
    from ..atomic_io import write_atomically
    from ..commands.session import log
    from ..display.tables import format_csv
    from .policy_export import write_policy_file
    from .replay_output import generate_path_rows

    first_episode = episodes[0]
    if output_format == "gif":
        from .plots import write_animation

        write_animation(first_episode.settings, episodes, out)
    elif output_format == "py":
        write_policy_file(first_episode, Path(out))
        log.info(
            "Wrote %s: the champion of %s on world %s.",
            out,
            first_episode.reward,
            first_episode.world,
        )
    else:
        write_atomically(Path(out), format_csv(generate_path_rows(episodes)).encode())


@rovers_group.command(name="replay")
@click.argument("trace_path", metavar="TRACE")
@click.option("--reward", metavar="NAME", multiple=True, help="Only the champions of this reward.")
@click.option(
    "--world", metavar="N", type=int, multiple=True, help="Only the champions of this world."
)
@click.option(
    "--best",
    is_flag=True,
    help="Each run's best champion, not its last. After --resample-worlds, on unseen worlds.",
)
@click.option("--new-worlds", metavar="N", help="Evaluate each champion on N unseen worlds.")
@click.option("--steps", metavar="N", help="Override the episode length.")
@click.option("--rovers", metavar="N", help="Override the team size. Policies repeat cyclically.")
@click.option("--pois", metavar="N", help="Override the number of POIs.")
@click.option("--size", metavar="X", help="Override the world's side length.")
@click.option("--poi-file", metavar="FILE", help="Use the POIs in this CSV.")
@click.option("--rover-file", metavar="FILE", help="Use the start positions in this CSV.")
@click.option("--objective", metavar="FILE.py:FUNCTION", help="Score with this objective.")
@click.option(
    "--param", metavar="NAME=VALUE", multiple=True, help="A parameter of the objective. Repeatable."
)
@click.option(
    "--run-stored-code",
    is_flag=True,
    help="Run the objective that the trace stores. Use only with a trusted trace.",
)
@add_out_option(
    "A .csv of all the paths, a .gif of the first world, or a .py of the first champion."
)
@click.option("--pois-out", metavar="FILE", help="A CSV of the POIs of the replayed worlds.")
@json_option
def replay_trace(trace_path: str, out: str | None, pois_out: str | None, **options: Any) -> None:
    """Replay a trace's champions."""
    from ..atomic_io import check_output_format, write_atomically
    from ..commands.session import Session
    from ..display.tables import format_csv
    from ..traces.hdf5 import read_trace
    from ..traces.inputs import check_outputs
    from . import reports
    from .replay import ARRAY_BYTES_PER_POSITION, CSV_BYTES_PER_POSITION, replay_champions
    from .replay_output import build_replay_report, format_replay_title, generate_poi_rows

    session = Session(options)
    trace = read_trace(trace_path)
    output_format = check_output_format(out, ("csv", "gif", "py")) if out else ""
    if pois_out:
        check_output_format(pois_out, ("csv",))
    check_outputs([out, pois_out], [trace, options["poi_file"], options["rover_file"]])

    user_options = select_specified_options(options)
    is_csv = output_format == "csv"
    bytes_per_position = CSV_BYTES_PER_POSITION if is_csv else ARRAY_BYTES_PER_POSITION
    episodes = replay_champions(trace, bytes_per_position=bytes_per_position, **user_options)
    # The modules that the objective imports are known only after it has been loaded.
    check_outputs([out, pois_out], [episodes[0].settings])
    if out:
        _write_episodes(episodes, out, output_format)
    if pois_out:
        write_atomically(Path(pois_out), format_csv(generate_poi_rows(episodes)).encode())

    report = {"trace": trace_path, "complete": trace.complete, "progress": trace.progress}
    report |= build_replay_report(episodes)
    title = format_replay_title(cast(RoverSettings, trace.settings), user_options)
    session.print_report(report, [reports.build_replay_table(report, title, options["best"])])


@rovers_group.command(name="score")
@click.option(
    "--poi-file", metavar="FILE", required=True, help="CSV of x, y, and any extra columns."
)
@click.option(
    "--paths", metavar="FILE", required=True, help="CSV of step, rover, x, y. Step 0 is the start."
)
@json_option
@add_settings_options(RoverSettings, included_names=_SCORING_SETTINGS)
def score_path_file(poi_file: str, paths: str, **options: Any) -> None:
    """Compute G, D and D++ for paths from any simulator."""
    from ..commands.session import Session
    from . import reports
    from .api import score

    session = Session(options)
    report = score(poi_file, paths, **select_specified_options(options))
    session.print_report(report, [reports.build_score_table(report)])
