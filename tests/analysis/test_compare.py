"""Group statistics, significance tests and input validation of `mal compare`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mal_cli
from mal_cli.traces import hdf5


@pytest.fixture
def trace():
    return mal_cli.train(
        reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5"
    )


def train_rovers(**options):
    return mal_cli.train(**dict(reward="global", generations=4, worlds=3, out="runs") | options)


def test_group_statistics_match_values_computed_from_the_trace(trace, mal):
    report = mal("compare runs --baseline reward=global --threshold 0.2 --json").json
    fractions = trace["score"] / trace["ceiling"][:, None]
    for group, curves in zip(report["groups"], fractions, strict=True):
        assert group["runs"] == 4 and group["low"] < group["mean"] < group["high"]
        expected = curves[:, -1].mean(), np.sort(curves[:, -1])[1:3].mean(), curves.mean()
        assert (group["mean"], group["iqm"], group["auc"]) == pytest.approx(expected)
        generations_above_threshold = (
            generation for generation, mean in enumerate(curves.mean(0), 1) if mean >= 0.2
        )
        assert group["to_threshold"] == next(generations_above_threshold, None)
    expected_difference = (fractions[1] - fractions[0])[:, -1].mean()
    assert report["groups"][1]["difference"]["mean"] == pytest.approx(expected_difference, abs=1e-6)
    assert mal_cli.compare(trace, baseline="reward=global", threshold=0.2) == report


def test_only_runs_that_share_worlds_are_paired(mal):
    for options in {}, dict(size=20), dict(hidden=4):
        mal_cli.train(reward="global", generations=5, worlds=3, out="runs", **options)
    groups = mal("compare runs --baseline size=15 --baseline hidden=10 --json").json["groups"]
    pair_counts = {tuple(group["settings"].values()): group.get("pairs") for group in groups}
    assert pair_counts == {(15, 4): 3, (15, 10): None, (20, 10): 0}
    assert "can't tell" in mal("compare runs --baseline size=15").stdout


def test_game_runs_are_grouped_by_epsilon_and_lower_error_is_better(mal):
    mal_cli.play(epsilon=[0.01, 0.3], out="runs")
    mal_cli.play(epsilon=0.1, record_every=50, out="runs")
    mal_cli.play(epsilon=0.1, record_every=20, runs=40, out="runs")
    groups = mal("compare runs --baseline 0.1 --json").json["groups"]
    assert [(group["runs"], group["verdict"]) for group in groups] == [
        (32, "better"),
        (40, "baseline"),
        (32, "worse"),
    ]


def test_unfinished_trace_is_skipped_by_compare_but_accepted_by_show_and_plot(trace, mal):
    partial_trace = mal_cli.train(reward=["global", "difference"], generations=30, worlds=2, seed=1)
    partial_trace["done"][:, 1] = 10
    partial_trace["score"][:, 1, 10:] = np.nan
    Path("runs/partial.h5").write_bytes(hdf5.encode_trace(partial_trace))
    result = mal("compare runs --json")
    assert result.json["groups"][0]["runs"] == 4 and "partial.h5 is unfinished" in result.stderr
    mal("compare runs/partial.h5").assert_refused("partial.h5")
    assert "Unfinished: 67%" in mal("show runs/partial.h5").stdout
    assert "67%" in mal("show runs").stdout
    assert mal("plot runs/partial.h5 --out partial.png").exit_code == 0


def test_incompatible_traces_and_invalid_options_are_rejected(trace, mal):
    mal_cli.play(steps=10, out="game.h5")
    mal("compare runs game.h5").assert_refused("domains differ")
    trace.results_version += 1
    Path("newer.h5").write_bytes(hdf5.encode_trace(trace))
    mal("compare runs newer.h5").assert_refused("results versions differ")
    mal("compare runs --metric fractoin").assert_refused("did you mean fraction?")
    mal("compare runs --where sise=3").assert_refused("did you mean size?")
    mal("compare runs --where size=3").assert_refused("no run")
    mal("compare runs --baseline approx").assert_refused("--baseline")
    mal("plot runs --kind counts --out a.png").assert_refused("--kind")
    mal("rovers replay game.h5").assert_refused("popgame")


def test_missing_metric_error_names_the_trace_that_lacks_it(tmp_path):
    options = dict(steps=20, runs=2, jobs=1)
    grouped_trace = mal_cli.play(groups="10:0.1", out=tmp_path / "grouped.h5", **options)
    ungrouped_trace = mal_cli.play(out=tmp_path / "ungrouped.h5", **options)
    assert mal_cli.compare(grouped_trace, metric="group_1_payoff")["metric"] == "group_1_payoff"
    with pytest.raises(ValueError, match="ungrouped.h5 has no metric group_1_payoff"):
        mal_cli.compare(grouped_trace, ungrouped_trace, metric="group-1-payoff")
    with pytest.raises(ValueError, match="unknown popgame metric"):
        mal_cli.compare(grouped_trace, ungrouped_trace, metric="group_7_payoff")


@pytest.mark.parametrize(
    "metric", ["greedy_error", "played_error", "exploration_error", "mean_reward"]
)
def test_game_auc_equals_the_stored_mean_and_excessive_exploration_is_worse(metric):
    trace = mal_cli.play(epsilon=[0.01, 0.5], steps=500, burn_in=0, record_every=1, runs=8)
    groups = mal_cli.compare(trace, metric=metric, baseline="0.01")["groups"]
    assert [group["auc"] for group in groups] == pytest.approx(trace[metric].mean(1))
    assert metric == "greedy_error" or groups[1]["verdict"] == "worse"


def test_unpaired_difference_is_the_group_mean_minus_the_baseline_mean():
    traces = [mal_cli.train(generations=2, worlds=3, size=size) for size in (5, 50)]
    baseline, treatment = mal_cli.compare(*traces, baseline="size=5")["groups"]
    assert treatment["difference"]["mean"] == pytest.approx(treatment["mean"] - baseline["mean"])


def test_nonfinite_fitness_count_is_reported_in_tables_and_csv(mal):
    expected_count = int(train_rovers(reward="approx", learning_rate=1000)["nonfinite"].sum())
    assert f"{expected_count:,} fitnesses were not finite" in mal("compare runs").stdout
    for command_line in "export runs", "compare runs --format csv":
        rows = csv.DictReader(io.StringIO(mal(command_line).stdout))
        assert sum(int(row["nonfinite"]) for row in rows) == expected_count > 0


def test_intervals_are_clipped_to_the_metric_bounds(mal):
    (summary,) = mal("rovers train --generations 3 --worlds 2 --json").json["summary"]
    (group,) = mal("compare runs --json").json["groups"]
    assert 0 == summary["score"]["low"] == summary["fraction"]["low"] == group["low"]
    assert summary["fraction"]["high"] == group["high"] <= 1
    band = mal_cli.plot("runs").axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert 0 <= band.min() and band.max() <= 1
    assert mal("popgame --steps 50 --runs 2 --json").json["summary"][0]["greedy_error"]["low"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["skewed", "zero-inflated"])
def test_family_wise_error_rate_of_twenty_tests_is_at_most_5_percent(distribution):
    trace = mal_cli.play(epsilon=np.linspace(0, 1, 21).tolist(), steps=1, runs=10)
    rng = np.random.default_rng(0)
    trial_count = 50
    false_positive_count = 0
    for _ in range(trial_count):
        errors = rng.gamma(1, size=(21, 10))
        is_nonzero = rng.random((21, 10)) < 0.3
        trace["greedy_error"][:] = errors if distribution == "skewed" else errors * is_nonzero
        groups = mal_cli.compare(trace, baseline="0")["groups"]
        false_positive_count += any(group["verdict"] in ("better", "worse") for group in groups)
    assert stats.binomtest(false_positive_count, trial_count, 0.05, "greater").pvalue > 0.01


def test_constant_paired_difference_is_significant():
    trace = mal_cli.play(epsilon=[0, 1], steps=1, runs=8)
    trace["greedy_error"][:] = [[3], [2]]
    assert mal_cli.compare(trace, baseline="0")["groups"][1]["verdict"] == "better"


def test_default_threshold_is_the_worst_final_mean():
    for trace, select_worst in (
        (mal_cli.play(epsilon=[0.01, 0.3], steps=500), max),
        (train_rovers(reward=["global", "local"]), min),
    ):
        report = mal_cli.compare(trace)
        assert report["threshold"] == select_worst(group["mean"] for group in report["groups"])
