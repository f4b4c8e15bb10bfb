"""`mal tune`: an equal search budget for each method, and a held-out test."""

import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY
from scipy.stats import binom

import mal_cli
from mal_cli.analysis.tune import derive_seed
from mal_cli.rovers.settings import RoverSettings

TUNE_GAME = "tune popgame --steps 100 --agents 20 --runs 8 --trials 4 --json"
SMALL_ROVER_SETTINGS = dict(generations=3, population=3, steps=4, rovers=2, pois=2)
TUNE_ROVERS = "tune rovers --worlds 4 --trials 4 " + " ".join(
    f"--{name} {value}" for name, value in SMALL_ROVER_SETTINGS.items()
)
FAULTY_FUNCTIONS_PATH = DATA_DIRECTORY / "faults/functions.py"
REWARDS_SOURCE = """
def weighted(episodes):
    return episodes.params["w"] * episodes.scores[:, None].repeat(2, 1)

def add_noise(episodes, stream_index):
    noise = episodes.rng.normal(1, 0.5, (2, len(episodes.scores), 2))[stream_index]
    return episodes.scores[:, None] * noise

def first(episodes):
    return add_noise(episodes, 0)

def second(episodes):
    return add_noise(episodes, 1)
"""


@pytest.fixture(autouse=True)
def reward_file(working_directory):
    Path("custom.py").write_text(REWARDS_SOURCE)


def replace_trial_count(command_line, trial_count):
    return command_line.replace("--trials 4", f"--trials {trial_count}")


def load_search_traces(output_directory):
    return [mal_cli.load(path) for path in Path(output_directory, "search").glob("*.h5")]


def test_search_follows_its_schedule_and_the_winner_config_reproduces_the_test(mal):
    report = mal(replace_trial_count(TUNE_GAME, 6), "--out", "t", "--seed", 7).json
    (winner,) = report["winners"]
    blocks = {}  # the candidates, by (replicate count, seed)
    for trace in load_search_traces("t"):
        candidate = trace.settings.epsilon[0], trace.settings.alpha
        blocks.setdefault((trace.settings.runs, trace.settings.seed), []).append(candidate)
    block_shapes = sorted((run_count, len(block)) for (run_count, _), block in blocks.items())
    assert block_shapes == [(16, 2), (16, 3), (16, 4)] and winner["search_runs"] == 144
    assert (0.01, 0.1) in blocks[16, derive_seed(7, 0)]  # the starting point
    candidates = {candidate for block in blocks.values() for candidate in block}
    assert len(candidates) == winner["candidates"] == 6
    assert tuple(winner["settings"][name]["value"] for name in ("epsilon", "alpha")) in candidates
    assert report["test_seed"] == 7 and len({seed for _, seed in blocks} - {7}) == 3

    assert not {"seed", "runs"} & tomllib.loads(Path(winner["config"]).read_text()).keys()
    expected_mean = mal_cli.play(config=winner["config"], seed=7, runs=8)["greedy_error"].mean()
    (group,) = mal("compare t --json").json["groups"]
    assert group["runs"] == 8 and group["mean"] == pytest.approx(expected_mean)
    assert report["comparison"]["groups"] == [group]


@pytest.mark.slow
def test_each_block_has_a_distinct_seed_that_all_methods_share(mal):
    command_line = replace_trial_count(TUNE_GAME, 48) + " --learner vdbe --learner boltzmann"
    assert mal(command_line).exit_code == 0
    all_settings = [trace.settings for trace in load_search_traces("tuned")]
    vdbe_block_sizes, boltzmann_block_sizes = (
        Counter(settings.seed for settings in all_settings if settings.learner == (learner,))
        for learner in ("vdbe", "boltzmann")
    )
    assert vdbe_block_sizes == boltzmann_block_sizes
    assert sorted(vdbe_block_sizes.values()) == [3, 4, 4, 4, 5, 6, 6, 6, 6, 6]


def test_result_is_independent_of_jobs_and_only_missing_traces_are_recomputed(mal):
    expected_report = mal(TUNE_GAME, "--out", "t", "--jobs", 1).json
    deleted_path, *other_paths = sorted(Path("t/search").glob("*.h5"))
    modification_times = [path.stat().st_mtime_ns for path in other_paths]
    deleted_path.unlink()
    assert mal(TUNE_GAME, "--out", "t").json == expected_report and deleted_path.exists()
    assert modification_times == [path.stat().st_mtime_ns for path in other_paths]
    Path("t").rename("old")
    assert mal(TUNE_GAME, "--out", "t", "--jobs", 3).json == expected_report


def test_different_search_replaces_a_winner_only_with_force(mal):
    assert mal(TUNE_GAME).json
    mal(TUNE_GAME, "--alpha", 0.77).assert_refused("epsilon-greedy.toml", "--force")
    (winner,) = mal(TUNE_GAME, "--alpha", 0.77, "--force").json["winners"]
    assert list(winner["settings"]) == ["epsilon"]
    assert mal_cli.play(config=winner["config"], runs=1).settings.alpha == 0.77
    assert len(mal("compare tuned --json").json["groups"]) == 1


@pytest.mark.slow
def test_each_method_searches_its_used_settings_and_its_config_loads_from_any_directory(
    mal, monkeypatch
):
    options = "--reward approx --reward custom.py:weighted --search param.w=lin:-1:1 --json"
    report = mal(f"{TUNE_ROVERS} {options}").json
    built_in, user_defined = report["winners"]
    assert built_in["settings"].keys() - user_defined["settings"].keys() == {"learning_rate"}
    assert user_defined["settings"].keys() - built_in["settings"].keys() == {"param.w"}
    assert built_in["search_runs"] == user_defined["search_runs"]
    assert report["comparison"]["groups"][1]["pairs"] == 4
    monkeypatch.chdir("tuned/search")
    settings = RoverSettings.from_options("../weighted.toml", worlds=4)
    assert settings == mal_cli.load(Path("../..", user_defined["trace"])).settings


@pytest.mark.parametrize(
    "options, expected_fragment",
    [
        ("--search size=lin:5:9", "task"),
        ("--search population=5,9", "budget"),
        ("--search reward=global,approx", "is tuned"),
        ("--search learning-rate=log:0.1:1", "no effect"),
        ("--search param.w=1,2", "no effect"),
        ("--search param.w=1,2 --objective custom.py:weighted", "task"),
        ("--search mutation-rate=log:0:1", "above 0"),
        ("--search mutation-rate=lin:0:2", "from 0 to 1"),
        ("--search mutation-rate=lin:0:1:5", "lin:A:B"),
        ("--search mutation-rate", "NAME="),
        ("--metric speed", "metric"),
    ],
)
def test_invalid_search_is_rejected_before_any_output(mal, options, expected_fragment):
    mal(f"{TUNE_ROVERS} --reward global {options}").assert_refused(expected_fragment)
    assert not Path("tuned").exists()


@pytest.mark.slow
def test_candidate_that_raises_is_reported_and_ranked_last(mal):
    reward = f"{FAULTY_FUNCTIONS_PATH}:raise_above_eight"
    command_line = f"{replace_trial_count(TUNE_ROVERS, 12)} --reward {reward} --search"
    (winner,) = mal(command_line, "param.w=lin:4:12", "--json").json["winners"]
    assert winner["settings"]["param.w"]["value"] <= 8 and winner["failed"]
    for failure in winner["failed"]:
        assert float(failure["candidate"].partition("param.w=")[2]) > 8
        assert "functions.py, line 27: OverflowError" in failure["error"]
    assert "Ranked last" in mal(command_line, "param.w=lin:4:12").stdout
    result = mal(command_line, "param.w=lin:9:12", "--out", "all", "--quiet")
    result.assert_refused("every candidate failed")


def test_candidate_with_invalid_settings_is_reported_and_skipped(mal):
    result = mal(f"{TUNE_ROVERS} --reward global --sectors 3 --search mirrors=false,true --json")
    assert result.json["winners"][0]["candidates"] == 4 and "--mirrors needs" in result.stderr


@pytest.mark.slow
def test_user_learner_is_searched_over_the_settings_that_affect_its_output(mal):
    Path("learn.py").write_text(
        "def explore(agents):\n    return (agents.rng.random(agents.count) < agents.epsilon) * 1\n"
        "def decay(agents):\n    return (agents.rng.random(agents.count) < agents.alpha) * 1\n"
    )
    report = mal(f"{TUNE_GAME} --learner learn.py:explore --learner learn.py:decay").json
    assert [list(winner["settings"]) for winner in report["winners"]] == [["epsilon"], ["alpha"]]


@pytest.mark.slow
def test_reward_parameter_is_searchable_if_the_objective_ignores_it(mal):
    Path("task.py").write_text("def g(episodes):\n    return episodes.paths[:, 0, -1, 0]\n")
    options = "--objective task.py:g --reward global --reward custom.py:weighted"
    report = mal(f"{TUNE_ROVERS} {options} --search param.w=lin:-1:1 --json").json
    assert ["param.w" in winner["settings"] for winner in report["winners"]] == [False, True]
    assert report["comparison"]["groups"][1]["verdict"]


@pytest.mark.slow
def test_held_out_worlds_exclude_the_training_worlds_of_the_initial_champions(mal):
    parent_trace = mal_cli.train(worlds=4, **SMALL_ROVER_SETTINGS)
    mal_cli.train(worlds=4, seed=1, from_trace=parent_trace, out="child.h5", **SMALL_ROVER_SETTINGS)
    for seed in 0, 1, 2:
        report = mal(f"{TUNE_ROVERS} --from child.h5 --seed {seed} --out {seed} --json").json
        held_out_trace = mal_cli.load(report["winners"][0]["trace"])
        assert held_out_trace.settings.seed == report["test_seed"] not in (0, 1)
        assert not np.isin(held_out_trace["poi_position"], parent_trace["poi_position"]).any()
    assert report["test_seed"] == 2


def test_winner_config_requires_the_inputs_that_were_passed_from_python(mal):
    inputs = dict(objective=lambda episodes: episodes.paths[:, 0, -1, 0], poi_file=[[1, 2], [3, 4]])
    report = mal_cli.tune("rovers", trials=2, worlds=2, **SMALL_ROVER_SETTINGS, **inputs)
    (winner,) = report["winners"]
    for missing_name in inputs:
        other_inputs = {name: value for name, value in inputs.items() if name != missing_name}
        with pytest.raises(ValueError, match=f"needs {missing_name.replace('_', '-')}"):
            mal_cli.train(config=winner["config"], **other_inputs)
    mal("sweep rovers --vary seed=1,2 --config", winner["config"]).assert_refused("needs")
    trace = mal_cli.train(config=winner["config"], worlds=2, **inputs)
    np.testing.assert_array_equal(trace["score"], mal_cli.load(winner["trace"])["score"])


def test_search_traces_are_never_pooled_with_test_traces(mal):
    assert mal(TUNE_GAME, "--out", "t").exit_code == mal("compare t/search").exit_code == 0
    for command in "compare", "export", "plot --out a.png":
        mal(command, "t", "t/search").assert_refused("from a search")
    mal("compare t", next(Path("t/search").glob("*.h5"))).assert_refused("from a search")


def is_false_positive(seed):
    """Return whether two identically distributed rewards differ significantly after tuning."""
    report = mal_cli.tune(
        "rovers",
        reward=["custom.py:first", "custom.py:second"],
        trials=4,
        worlds=16,
        seed=seed,
        out=str(seed),
        jobs=1,
        **SMALL_ROVER_SETTINGS,
    )
    baseline, treatment = report["comparison"]["groups"]
    assert baseline["mean"] != treatment["mean"]
    return treatment["verdict"] != "can't tell"


@pytest.mark.slow
def test_tuning_does_not_inflate_the_type_i_error_rate():
    assert sum(map(is_false_positive, range(6))) <= binom.ppf(0.99, 6, 0.05)
