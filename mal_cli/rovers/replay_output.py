"""The title, the JSON report and the CSV rows of a replay."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..analysis.statistics import estimate_mean, to_finite_float
from .metrics import get_metrics
from .path_files import ACTION_COLUMNS
from .replay import SIZE_SETTINGS, ReplayedEpisode, uses_unseen_worlds
from .scoring import compute_ordered_mean
from .settings import RoverSettings
from .world_files import read_poi_columns

_PATH_COLUMNS = "reward", "world", "test_world", "step", "rover", "x", "y", *ACTION_COLUMNS
_POI_COLUMNS = "world", "test_world", "x", "y", "value", "coupling"


def _describe_worlds(settings: RoverSettings, options: Mapping[str, Any]) -> str:
    best, new_worlds = options.get("best", False), options.get("new_worlds")
    if not uses_unseen_worlds(settings, best, new_worlds, options):
        return "on their held-out worlds" if settings.resample_worlds else "on their own worlds"
    poi_file = options.get("poi_file") or settings.poi_file
    rover_file = options.get("rover_file") or settings.rover_file
    if not poi_file and not rover_file:
        return "on new worlds"
    pois = f"the POIs of {poi_file}" if poi_file else "new POIs"
    starts = f"the starts of {rover_file}" if rover_file else "new starts"
    return f"among {pois}, from {starts}"


def format_replay_title(settings: RoverSettings, options: Mapping[str, Any]) -> str:
    """Return the table title for a trace's `settings` and the replay's unparsed `options`."""
    phrases = [f"champions {_describe_worlds(settings, options)}"]
    phrases += [f"{name} = {options[name]}" for name in SIZE_SETTINGS if name in options]
    if "objective" in options:
        phrases.append(f"scored by {options['objective']}")
    return ", ".join([*phrases, *options.get("param", ())])


def _summarise_run(episodes: Sequence[ReplayedEpisode]) -> dict[str, Any]:
    """Return the mean results of `episodes`, which are those of one champion."""
    score = float(compute_ordered_mean([episode.score for episode in episodes]))
    ceiling = float(compute_ordered_mean([episode.ceiling for episode in episodes]))
    return {
        "reward": episodes[0].reward,
        "world": episodes[0].world,
        "score": score,
        "ceiling": to_finite_float(ceiling),
        "generations": episodes[0].generation_count,
        "fraction": score / ceiling if ceiling > 0 else None,
    }


def build_replay_report(episodes: Sequence[ReplayedEpisode]) -> dict[str, Any]:
    """Return the `--json` report of `episodes`.

    Its "runs" has every champion's mean score, and its "summary" has every reward's mean with a
    confidence interval.
    """
    episodes_by_run: dict[tuple[str, int], list[ReplayedEpisode]] = {}
    for episode in episodes:
        episodes_by_run.setdefault((episode.reward, episode.world), []).append(episode)
    runs = [_summarise_run(run_episodes) for run_episodes in episodes_by_run.values()]

    metrics = get_metrics(episodes[0].settings)
    summary = []
    for reward in dict.fromkeys(run["reward"] for run in runs):
        reward_runs = [run for run in runs if run["reward"] == reward]
        record = {"reward": reward, "runs": len(reward_runs)}
        for name in ("score", "fraction"):
            if name in metrics:
                values = [run[name] for run in reward_runs]
                record[name] = estimate_mean(values, metrics[name].bounds).to_record()
        summary.append(record)
    return {"runs": runs, "summary": summary}


def generate_path_rows(episodes: Sequence[ReplayedEpisode]) -> Iterator[list[Any]]:
    """Yield a CSV header, then one row per step and rover of `episodes`.

    The rows of a single episode are valid input for `mal rovers score --paths`.
    """
    yield list(_PATH_COLUMNS)
    for episode in episodes:
        episode_key = episode.reward, episode.world, episode.test_world
        actions = episode.actions.swapaxes(0, 1).tolist()
        actions.append([[None, None]] * len(episode.path))  # no action follows the last positions
        for step, positions in enumerate(episode.path.swapaxes(0, 1).tolist()):
            for rover, position in enumerate(positions):
                yield [*episode_key, step, rover, *position, *actions[step][rover]]


def generate_poi_rows(episodes: Sequence[ReplayedEpisode]) -> Iterator[list[Any]]:
    """Yield a CSV header, then one row per POI of each distinct world of `episodes`.

    The extra columns of the POI file, if any, follow the standard columns.
    """
    poi_file = episodes[0].settings.poi_file
    file_columns = read_poi_columns(poi_file) if poi_file else {}
    extra_columns = {
        name: values.tolist() for name, values in file_columns.items() if name not in _POI_COLUMNS
    }
    yield [*_POI_COLUMNS, *extra_columns]
    worlds_by_key = {
        (episode.world, episode.test_world): episode.world_arrays for episode in episodes
    }
    for world_key, world in worlds_by_key.items():
        for poi_index, poi in enumerate(world.pois.tolist()):
            extra_values = [values[poi_index] for values in extra_columns.values()]
            yield [*world_key, *poi, int(world.coupling[poi_index]), *extra_values]
