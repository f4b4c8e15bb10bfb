"""Selection of each group's baseline, and pairing of runs with it."""

import pytest

import mal_cli


def train_rovers(**options):
    return mal_cli.train(**dict(reward="global", generations=4, worlds=3, out="runs") | options)


def compare_with_baseline(*baseline_specs):
    """Return, for each group, "baseline", its pair count, or the reason why it has no verdict."""
    groups = mal_cli.compare("runs", baseline=baseline_specs)["groups"]
    return [group.get("reason") or group.get("pairs", "baseline") for group in groups]


@pytest.mark.parametrize(
    "overrides, expected",
    [
        (dict(generations=600), "generations is 600, the baseline's 4"),
        (dict(population=50), "population is 50, the baseline's 25"),
        (dict(rovers=5), "rovers is 5, the baseline's 3"),
        (dict(radius=9), "radius is 9, the baseline's none"),
        (dict(population=50, generations=2), 3),
        (dict(mutation_scale=0.2, hidden=4), 3),
    ],
)
def test_verdict_requires_the_task_and_budget_of_the_baseline(overrides, expected, mal):
    train_rovers()
    train_rovers(reward="difference", **overrides)
    assert compare_with_baseline("global") == ["baseline", expected]
    if isinstance(expected, str):
        assert f"no verdict: {expected}" in mal("compare runs --baseline global").stdout


def test_baseline_is_selected_per_group_and_every_group_is_reported():
    train_rovers()
    train_rovers(rovers=4)
    train_rovers(reward="dpp", rovers=4)
    train_rovers(reward="dpp", rovers=5)
    reason = "rovers is 5, the baseline's 3"
    assert compare_with_baseline("global") == ["baseline", "baseline", 3, reason]
    assert compare_with_baseline("global", "rovers=3") == ["baseline", 0, 0, 0]


def test_baseline_with_equal_hyperparameters_is_preferred():
    for reward, hidden_count in ("global", 2), ("global", 3), ("dpp", 3), ("dpp", 4):
        train_rovers(reward=reward, hidden=hidden_count)
    assert compare_with_baseline("global")[2:] == [3, "2 groups fit; name hidden in --baseline too"]
    _, baseline, treatment, _ = mal_cli.compare("runs", baseline="global")["groups"]
    assert treatment["difference"]["mean"] == pytest.approx(treatment["mean"] - baseline["mean"])


def test_game_runs_are_paired_only_on_the_same_capacity_path():
    for options in {}, dict(drift=0.3), dict(min_capacity=9.9), dict(alpha=0.2):
        mal_cli.play(steps=20, runs=3, out="runs", **options)
    outcomes = compare_with_baseline("drift=0.01", "min-capacity=1", "alpha=0.1")
    assert outcomes == ["baseline", 0, 0, 3]
