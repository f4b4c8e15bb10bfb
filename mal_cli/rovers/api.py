"""The rover domain's Python API."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..api import PathArgument, load, run_from_keywords
from ..config.validators import FileValidator, IntRange, ListOf
from ..errors import InputError
from ..results.trace import Trace
from .settings import RoverSettings
from .stored_champions import restore_deleted_champions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .reports import ReplayReport, ScoreReport

    TableData = ArrayLike | Mapping[str, ArrayLike]

_WORLD_VALIDATOR = ListOf(IntRange(0, 2 * 10**9), 10**6)


def train(
    *,
    out: PathArgument | None = None,
    preset: str | None = None,
    config: PathArgument | None = None,
    jobs: int | None = None,
    checkpoint_every: float = 30,
    force: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Trace:
    """Train teams of rovers, as `mal rovers train` does.

    Args:
        out: The trace's file or directory. If None, nothing is written.
        preset: The name of the base settings; by default the paper's.
        config: A TOML file of settings, which keywords override.
        jobs: The number of threads; by default the number of CPUs available to this process.
        checkpoint_every: Seconds between checkpoints.
        force: Overwrite an output file that has other contents.
        quiet: Hide the progress display, which appears only in a notebook or on a terminal.
        **settings: Any setting in docs/settings.md, with underscores for dashes. A function can
            replace FILE.py:FUNCTION, and an array or DataFrame can replace a file. `from_trace`
            is `--from`, and accepts a trace or its file.

    Returns:
        The trace. `trace["score"]` is [reward, world, generation].

    >>> import mal_cli as mal
    >>> mal.train(reward=["global", "difference"], worlds=3, generations=5)["score"].shape
    (2, 3, 5)
    """
    execution_options = dict(jobs=jobs, checkpoint_every=checkpoint_every, force=force, quiet=quiet)
    preset_option = {} if preset is None else {"preset": preset}
    options = restore_deleted_champions({"config": config} | preset_option | settings, out)
    del options["config"]  # it is a separate argument of run_from_keywords
    return run_from_keywords(RoverSettings, out, None, config, execution_options | options)


def replay(
    trace: Trace | PathArgument,
    *,
    reward: str | Iterable[str] = (),
    world: int | Iterable[int] | None = None,
    best: bool = False,
    new_worlds: int | None = None,
    run_stored_code: bool = False,
    **changes: Any,
) -> "ReplayReport":
    """Replay a trace's champions, as `mal rovers replay` does.

    Args:
        trace: A rover trace, or its file.
        reward: The rewards of the runs to replay; by default all.
        world: The world numbers of the runs to replay; by default all.
        best: Replay each run's best champion instead of its last. If training resampled its
            worlds, the best champion is evaluated on unseen worlds.
        new_worlds: The number of unseen worlds to evaluate each champion on.
        run_stored_code: Execute the objective that the trace stores. The trace must be trusted.
        **changes: New values of steps, rovers, pois, size, poi_file, rover_file, objective
            or param.

    Returns:
        A dictionary with the "runs" and "summary" of `--json`, and three arrays in the order of
        "runs": "scores" [run, test world], "paths" [run, test world, rover, step + 1, (x, y)]
        and "actions" [run, test world, rover, step, (x, y)].

    >>> import mal_cli as mal
    >>> mal.replay(mal.train(worlds=2, generations=5), rovers=5, steps=40)["paths"].shape
    (2, 1, 5, 41, 2)
    """
    import numpy as np

    from .replay import replay_champions
    from .replay_output import build_replay_report

    world_numbers = () if world is None else _WORLD_VALIDATOR.parse_named_value(world, "--world")
    episodes = replay_champions(
        trace if isinstance(trace, Trace) else load(trace),
        reward=[reward] if isinstance(reward, str) else reward,
        world=world_numbers,
        best=best,
        new_worlds=new_worlds,
        run_stored_code=run_stored_code,
        **{name: value for name, value in changes.items() if value is not None},
    )
    report = build_replay_report(episodes)
    run_count = len(report["runs"])
    paths = np.array([episode.path for episode in episodes])
    actions = np.array([episode.actions for episode in episodes])
    return {
        "runs": report["runs"],
        "summary": report["summary"],
        "scores": np.array([episode.score for episode in episodes]).reshape(run_count, -1),
        "paths": paths.reshape(run_count, -1, *paths.shape[1:]),
        "actions": actions.reshape(run_count, -1, *actions.shape[1:]),
    }


def _convert_paths_to_rows(paths: Any) -> Any:
    """Return `paths` as rows (step, rover, x, y) if it has three axes, and otherwise unchanged."""
    import numpy as np

    if isinstance(paths, (list, tuple)):
        paths = np.asarray(paths, object)
    if getattr(paths, "ndim", 0) != 3:
        return paths
    if paths.shape[2] != 2:
        raise InputError(f"--paths: must be [rover, step + 1, 2], not {paths.shape}")
    rover_indices, step_indices = np.indices(paths.shape[:2]).reshape(2, -1)
    return np.column_stack([step_indices, rover_indices, np.asarray(paths).reshape(-1, 2)])


def score(
    poi_file: "PathArgument | TableData",
    paths: "PathArgument | TableData",
    actions: "ArrayLike | None" = None,
    **rules: Any,
) -> "ScoreReport":
    r"""Compute G, D and D++ for paths from any simulator, as `mal rovers score` does.

    Args:
        poi_file: A CSV file, array or DataFrame with the columns x, y, value[, coupling].
        paths: A CSV file, array or DataFrame with the columns step, rover, x, y, or an array
            [rover, step + 1, 2]. Step 0 has the start positions.
        actions: [rover, step, 2], for an objective that reads them. By default they are the
            columns action_x and action_y of `paths`, or else the differences of the positions.
        **rules: Scoring settings such as `radius`. Rules that training rejects because they
            provide no learning signal are accepted.

    Returns:
        The report that `mal rovers score --json` prints. "difference" and "dpp" are [rover].

    >>> import mal_cli as mal
    >>> from pathlib import Path
    >>> _ = Path("pois.csv").write_text("x,y,value\n0,0,8\n")
    >>> _ = Path("paths.csv").write_text("step,rover,x,y\n0,0,3,0\n1,0,2,0\n")
    >>> mal.score("pois.csv", "paths.csv")["global"]
    2.0
    """
    from .score_trajectories import score_episode

    user_values = RoverSettings.collect_user_values(poi_file=poi_file, **rules)
    paths_source = FileValidator().parse_named_value(_convert_paths_to_rows(paths), "--paths")
    return score_episode(user_values, paths_source, actions)
