"""Hyperparameter tuning: an equal search budget for each method, then a held-out test.

A method's winner is the candidate with the best predicted score at the end of its search.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypedDict

from ..atomic_io import write_atomically
from ..config.setting_field import format_setting_value, to_json_value
from ..config.settings import Settings
from ..config.source import read_text
from ..config.validators import IntRange
from ..domain import Domain
from ..errors import InputError, UserCodeError, make_unknown_name_error
from ..results.trace import Array, Metric
from ..running.behaviour import probe_functions
from ..running.job import Job
from ..running.runner import ExecutionOptions, ProgressCallback
from ..traces import store
from ..traces.inputs import check_outputs
from . import sweep
from .candidates import (
    Candidate,
    SearchSpace,
    SettingValues,
    build_search_spaces,
    get_tuned_setting,
)
from .compare import Comparison, compare_groups
from .config_export import format_config
from .groups import build_study
from .ranges import unwrap_repeated
from .search import Search, plan_rounds
from .study import Study
from .sweep import SweepPoint

_DEFAULT_TEST_REPLICATE_COUNT = 64
_SEARCH_VERSION = 2  # increment this when the same command would select a different winner

log = logging.getLogger("mal")
WatcherFactory = Callable[[list[SweepPoint]], AbstractContextManager[ProgressCallback | None]]


class SettingReport(TypedDict):
    value: Any  # None if the winner does not use the setting
    range: str
    importance: float | None
    at_edge: bool


class CandidateFailure(TypedDict):
    candidate: str
    error: str


class WinnerReport(TypedDict):
    method: str
    config: str
    trace: str
    candidates: int
    search_runs: int
    is_start: bool  # whether the winner is the starting point
    settings: dict[str, SettingReport]
    failed: list[CandidateFailure]


class TuningReport(TypedDict):
    tuned: str  # the setting whose values are the methods
    winners: list[WinnerReport]
    not_held_out: str  # the inputs that the search and the test share
    test_seed: int
    comparison: Comparison


def derive_seed(seed: int, block_id: int) -> int:
    """Return the seed of block `block_id`, from a Weyl sequence that starts at `seed`.

    The test uses `seed` itself, so it shares no replicate and no random draw with any block.
    """
    return (seed + (block_id + 1) * 0x1E3779B97F4A7C15) % 2**63


def _find_tuning_metric(domain: Domain, settings: Settings, metric_name: str | None) -> Metric:
    metrics = {metric.name: metric for metric in domain.list_metrics(settings)}
    key = next(iter(metrics)) if metric_name is None else metric_name.replace("-", "_")
    if key not in metrics:
        raise make_unknown_name_error(f"{domain.name} metric", key, metrics)
    return metrics[key]


class _Tuner:
    """Runs the searches of one tuning command and writes their output files."""

    def __init__(
        self,
        domain: Domain,
        metric: Metric,
        trial_count: int,
        output_directory: Path,
        execution_options: ExecutionOptions,
        make_watcher: WatcherFactory,
    ) -> None:
        self.schema = domain.schema
        self.metric = metric
        self.trial_count = trial_count
        self.output_directory = output_directory
        self.search_directory = output_directory / "search"
        self.execution_options = execution_options
        self.make_watcher = make_watcher
        self.replicate_count_setting = f"{domain.schema.replicate_name}s"

    def make_point(
        self, space: SearchSpace, candidate: Candidate, block_id: int, replicate_count: int
    ) -> SweepPoint:
        """Return the experiment of `candidate` on `replicate_count` replicates of a block."""
        sampling_values = {
            "seed": derive_seed(candidate.settings.get_values()["seed"], block_id),
            self.replicate_count_setting: replicate_count,
        }
        settings = self.schema.from_values(candidate.setting_values | sampling_values)
        path = store.make_trace_path(self.search_directory, settings)
        return SweepPoint(space.describe_candidate(candidate), settings, path)

    def evaluate_points(self, points: list[SweepPoint]) -> list[Array | Exception]:
        """Run `points`, and return each one's scores (higher is better) or user-code error."""
        sweep.check_point_resources(points, self.execution_options)
        points = sweep.probe_points(points)
        scores: dict[Path | None, Array] = {}
        with self.make_watcher(points) as watcher:

            def record_scores(job: Job) -> None:
                if job.is_closed and job.trace and not job.error:
                    scores[job.path] = (
                        self.metric.direction * self.metric.compute_final_values(job.trace)[0]
                    )
                if watcher:
                    watcher(job)

            # Search traces are internal files, so one that can't be reused is overwritten.
            overwriting_options = self.execution_options._replace(force=True)
            errors = sweep.run_points(points, overwriting_options, record_scores)
        for label, error in errors.items():
            if not isinstance(error, UserCodeError):
                raise sweep.prefix_error_message(label, error)
        return [errors.get(point.label) or scores[point.path] for point in points]

    def run_searches(self, searches: list[Search]) -> None:
        """Run `searches` in lockstep, with all candidates of a round in one batch of points."""
        rounds = plan_rounds(self.trial_count)
        for round_index, round_plan in enumerate(rounds):
            replicate_count = round_plan.replicate_count
            requests = [(search, search.ask(round_index, round_plan)) for search in searches]
            points = [
                self.make_point(
                    search.space,
                    search.candidates[candidate_index],
                    round_index + len(rounds) * block_index,
                    replicate_count,
                )
                for search, blocks in requests
                for block_index, block in enumerate(blocks)
                for candidate_index in block
            ]
            if not points:
                return
            log.info(
                "Round %d of %d: %d candidates on %d new %s each.",
                round_index + 1,
                len(rounds),
                len(points),
                replicate_count,
                self.replicate_count_setting,
            )
            results = iter(self.evaluate_points(points))
            for search, blocks in requests:
                block_results = [{index: next(results) for index in block} for block in blocks]
                search.tell(block_results, replicate_count)
                if not search.rank_candidates():
                    raise sweep.prefix_error_message("every candidate failed", search.errors[0])

    def get_config_path(self, space: SearchSpace) -> Path:
        return self.output_directory / f"{space.name}.toml"

    def make_config_header(self, space: SearchSpace) -> str:
        """Return the config's first line, with a hash of the search that omits the test's size."""
        start_settings = probe_functions(self.make_point(space, space.start, 0, 1).settings)
        hash_inputs = [
            _SEARCH_VERSION,
            self.metric.name,
            self.trial_count,
            {name: str(search_range) for name, search_range in space.ranges.items()},
            start_settings.compute_trace_hash(),
        ]
        digest = hashlib.sha256(json.dumps(hash_inputs).encode()).hexdigest()[:16]
        return f"# The winner of mal tune {self.schema.domain}, search {digest}.\n"

    def list_stale_files(self, space: SearchSpace) -> list[Path]:
        """Return the config, then the test traces, that a different search wrote for `space`."""
        config_path = self.get_config_path(space)
        if not config_path.exists():
            return []
        if read_text(config_path).startswith(self.make_config_header(space)):
            return []
        return [config_path, *self.output_directory.glob(f"{space.name}-{'[0-9a-f]' * 16}.h5")]

    def write_best_config(self, search: Search) -> SweepPoint:
        """Write the config of the winner of `search`, and return its test experiment.

        The test traces of a different search are moved to the search directory.
        """
        space = search.space
        values = search.candidates[search.rank_candidates()[0]].setting_values
        test_defaults = {self.replicate_count_setting: _DEFAULT_TEST_REPLICATE_COUNT}
        settings = probe_functions(self.schema.from_values(test_defaults | values))
        for stale_trace_path in self.list_stale_files(space)[1:]:
            stale_trace_path.replace(self.search_directory / stale_trace_path.name)
        config_path = self.get_config_path(space)
        if self.execution_options.force or not config_path.exists():
            header = self.make_config_header(space)
            body = format_config(self.schema, values, self.output_directory)
            write_atomically(config_path, (header + body).encode())
        trace_path = self.output_directory / f"{space.name}-{settings.compute_trace_hash()}.h5"
        return SweepPoint(space.name, settings, trace_path)

    def describe_winner(self, search: Search, test_point: SweepPoint) -> WinnerReport:
        """Return the report on the winner of `search`, whose test experiment is `test_point`."""
        space = search.space
        importance = search.compute_importance()
        settings = test_point.settings
        values = settings.expand_params(settings.get_values())
        unused_names = settings.find_unused_settings(settings.methods[0])
        setting_reports: dict[str, SettingReport] = {}
        for name, search_range in space.ranges.items():
            value = values.get(name)
            is_used = value is not None and name not in unused_names
            setting_reports[name] = {
                "value": (
                    to_json_value(unwrap_repeated(search_range.setting, value)) if is_used else None
                ),
                "range": str(search_range),
                "importance": importance[name],
                "at_edge": is_used and search_range.is_near_boundary(value),
            }
        return {
            "method": format_setting_value(space.method),
            "config": str(self.get_config_path(space)),
            "trace": str(test_point.path),
            "candidates": len(search.candidates),
            "search_runs": search.run_count,
            "is_start": search.rank_candidates()[0] == 0,
            "settings": setting_reports,
            "failed": [
                {
                    "candidate": space.describe_candidate(search.candidates[index]),
                    "error": str(error),
                }
                for index, error in sorted(search.errors.items())
            ],
        }

    def prepare_outputs(self, spaces: list[SearchSpace], user_settings: Settings) -> None:
        """Create the search directory, unless an input or an unrelated file would be affected."""
        for space in spaces:
            stale_paths = self.list_stale_files(space)
            check_outputs(
                {self.get_config_path(space), *stale_paths},
                [user_settings, self.execution_options.config],
            )
            if stale_paths and not self.execution_options.force:
                raise InputError(
                    f"{stale_paths[0]} is not from this search; "
                    "choose another --out, or replace it with --force"
                )
        directory = self.search_directory
        if not (directory / store.IGNORE_MARKER).exists() and any(directory.glob("*")):
            raise InputError(
                f"{directory} is not empty and has no {store.IGNORE_MARKER} marker; "
                "specify a different --out directory"
            )
        store.mark_directory_ignored(directory)


def _select_test_seed(user_settings: Settings) -> int:
    """Return the seed of `user_settings`, or a derived one if the champions trained on it."""
    seed: int = user_settings.get_values()["seed"]
    while seed in user_settings.list_trained_seeds():
        log.info("The champions were trained on seed %d, so the test uses a different seed.", seed)
        seed = derive_seed(seed, -2)
    return seed


def tune_methods(
    domain: Domain,
    user_values: SettingValues,
    search_specs: Iterable[str] | Mapping[str, Any],
    trial_count: int | str,
    metric_name: str | None,
    output_directory: str | os.PathLike[str],
    execution_options: ExecutionOptions,
    make_watcher: WatcherFactory,
) -> tuple[Study, TuningReport]:
    """Tune each method and test the winners, reusing the traces of an interrupted call.

    Args:
        domain: The domain whose methods are tuned.
        user_values: The parsed settings that the user specified, including the methods.
        search_specs: Ranges that extend or override the defaults: NAME=SPEC strings or a mapping.
        trial_count: The number of candidates per method.
        metric_name: The metric to optimise; by default the domain's first.
        output_directory: The directory for the configs, the test traces and `search/`.
        execution_options: Threads, cluster and checkpoint options.
        make_watcher: Returns a context manager that gives the progress callback for some points.

    Returns:
        The study of the test runs only, and the report that `mal tune --json` prints.
    """
    if store.is_trace_file_path(output_directory):
        raise InputError(
            f"--out {output_directory} must be a directory: tuning writes several files"
        )
    trial_count = int(IntRange(2, 4096).parse_named_value(trial_count, "--trials"))
    user_settings = domain.schema.from_values_unchecked(user_values)
    seed = _select_test_seed(user_settings)
    thread_count = 1 if execution_options.scheduler else execution_options.thread_count
    spaces = build_search_spaces(domain, user_values | {"seed": seed}, search_specs, thread_count)
    start_settings = spaces[0].start.settings
    metric = _find_tuning_metric(domain, start_settings, metric_name)
    tuner = _Tuner(
        domain, metric, trial_count, Path(output_directory), execution_options, make_watcher
    )
    tuner.prepare_outputs(spaces, user_settings)

    is_error_metric = metric.direction < 0 and metric.bounds[0] == 0
    searches = [Search(space, seed, is_error_metric) for space in spaces]
    tuner.run_searches(searches)

    test_points = list(map(tuner.write_best_config, searches))
    test_replicate_count = len(test_points[0].settings.replicates)
    log.info("Testing on %d new %s.", test_replicate_count, tuner.replicate_count_setting)
    sweep.check_point_resources(test_points, execution_options)
    with make_watcher(test_points) as watcher:
        sweep.run_points_or_raise(test_points, execution_options, watcher)

    study = build_study([point.path for point in test_points], metric.name)
    tuned_name = get_tuned_setting(domain)
    # The baseline is fixed in advance: selecting it by the results would invalidate the intervals.
    baseline_method = study.disambiguate_value(tuned_name, spaces[0].method)
    baseline_specs = (
        [f"{tuned_name}={format_setting_value(baseline_method)}"] if len(spaces) > 1 else []
    )
    return study, {
        "tuned": tuned_name,
        "winners": list(map(tuner.describe_winner, searches, test_points)),
        "not_held_out": domain.describe_seed_independent_inputs(start_settings),
        "test_seed": seed,
        "comparison": compare_groups(study, baseline_specs),
    }
