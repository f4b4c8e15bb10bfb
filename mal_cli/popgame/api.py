"""The population game's Python API."""

from typing import Any

from ..api import PathArgument, run_from_keywords
from ..results.trace import Trace
from .settings import GameSettings


def play(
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
    """Play the population game, as `mal popgame` does.

    Args:
        out: The trace's file or directory. If None, nothing is written.
        preset: The name of the base settings; by default the paper's.
        config: A TOML file of settings, which keywords override.
        jobs: The number of threads; by default the number of CPUs available to this process.
        checkpoint_every: Seconds between checkpoints.
        force: Overwrite an output file that has other contents.
        quiet: Hide the progress display, which appears only in a notebook or on a terminal.
        **settings: Any setting in docs/settings.md, with underscores for dashes.

    Returns:
        The trace. `trace["greedy_error"]` is [epsilon, run], or [method, run] unless ε-greedy
        is the only learner.

    >>> import mal_cli as mal
    >>> mal.play(epsilon=[0.01, 0.1], runs=3, steps=20)["greedy_error"].shape
    (2, 3)
    """
    execution_options = dict(jobs=jobs, checkpoint_every=checkpoint_every, force=force, quiet=quiet)
    return run_from_keywords(GameSettings, out, preset, config, execution_options | settings)
