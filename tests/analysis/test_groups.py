"""Grouping of runs by their settings, deduplication of runs, and `--where` conditions."""

import os
from pathlib import Path

import pytest

import mal_cli
from mal_cli.traces import hdf5

FINAL_X_REWARD_SOURCE = "def f(episodes):\n    return episodes.paths[:, :, -1, 0]\n"


def train_rovers(**options):
    return mal_cli.train(**dict(reward="global", generations=4, worlds=3, out="runs") | options)


def test_duplicate_runs_count_once_and_seeds_are_pooled(mal):
    mal_cli.train(reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5")
    mal_cli.train(reward="global", generations=30, first_world=2, worlds=4, out="runs")
    mal_cli.train(reward="global", generations=30, worlds=3, seed=9, out="runs/nested")
    baseline, treatment = mal("compare runs runs/both.h5 --baseline global --json").json["groups"]
    assert baseline["settings"] == {"reward": "global"}
    assert (baseline["runs"], treatment["pairs"]) == (9, 4)
    filtered_groups = mal("compare runs --where seed=9 --where world=0,2 --json").json["groups"]
    assert filtered_groups[0]["runs"] == 2


@pytest.mark.parametrize(
    "overrides, expected_names",
    [
        (dict(capacities=[100, 20, 11], drift=0.3), ["capacities", "drift"]),
        (dict(capacities=[100, 20, 10, 5]), ["capacities"]),
        (dict(steps=40), ["steps"]),
        (dict(steps=40, burn_in=3), ["steps", "burn_in"]),
        (dict(offset=5, initial_value=0), ["initial_value", "offset"]),
        (dict(payoff="share"), ["payoff"]),
    ],
)
def test_varying_settings_are_listed_unless_derived(overrides, expected_names, mal):
    for options in {}, overrides:
        mal_cli.play(**dict(steps=20, runs=2, out="runs") | options)
    assert list(mal_cli.compare("runs")["groups"][0]["settings"]) == expected_names
    expected_header = ",".join(["epsilon", *expected_names, "seed"])
    assert mal("export runs --curves").stdout.startswith(expected_header)
    expected_columns = {name.replace("_", "-") for name in expected_names}
    assert expected_columns <= set(mal("show runs").stdout.split())


def test_unused_setting_does_not_split_a_group(mal):
    grid = "--vary reward=global,approx --vary learning-rate=0.001,0.002 --generations 3 --worlds 2"
    assert len(mal(f"sweep rovers {grid} --json").json["traces"]) == 3
    train_rovers(reward=["global", "approx"], learning_rate=0.003, generations=3)
    baseline, *treatments = mal_cli.compare("runs", baseline="global")["groups"]
    assert baseline["runs"] == 3
    assert baseline["settings"] == {"reward": "global", "learning_rate": ""}
    assert [group["pairs"] for group in treatments] == [2, 2, 3]
    assert len(mal_cli.compare("runs", where="learning-rate=0.002")["groups"]) == 2
    plotted_means = mal_cli.plot("runs", x="learning-rate").axes[0].containers[0][0].get_ydata()
    assert list(plotted_means) == [baseline["mean"]] * 3


def test_condition_on_an_absent_value_is_rejected(mal):
    train_rovers(reward=["global", "difference"])
    for condition in "reward=global,diference", "size=15,16", "world=0,7":
        absent_value = condition.split(",")[1]
        mal(f"compare runs --where {condition}").assert_refused(f"={absent_value}; there are")
    mal("compare runs --baseline seed=0").assert_refused("pooled")


def test_source_file_is_identified_by_content_under_any_path(mal):
    Path("r.py").write_text(FINAL_X_REWARD_SOURCE)
    train_rovers(reward="r.py:f")
    train_rovers(reward=f"{os.path.abspath('r.py')}:f", seed=1)
    for name in "r.py:f", "./r.py:f", "f":
        assert mal_cli.compare("runs", where=f"reward={name}")["groups"][0]["runs"] == 6
    Path("r.py").write_text(FINAL_X_REWARD_SOURCE.replace("0]", "1]"))
    train_rovers(reward="r.py:f")
    reward_labels = [line.split()[1] for line in mal("show runs").stdout.splitlines()[3:]]
    assert len(set(reward_labels)) == 3


def test_duplicate_runs_with_different_results_are_rejected(mal):
    trace = train_rovers()
    trace["score"][0, 1, 2] += 1
    Path("runs/copy.h5").write_bytes(hdf5.encode_trace(trace))
    mal("compare runs").assert_refused("copy.h5", "different results")
