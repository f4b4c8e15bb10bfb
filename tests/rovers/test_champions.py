"""`--from`: warm starts from the champions of another trace."""

import os
from pathlib import Path

import numpy as np
import pytest

import mal_cli
from mal_cli.rovers.settings import RoverSettings


@pytest.fixture
def source_trace():
    return mal_cli.train(reward=["global", "difference"], worlds=2, generations=20, out="source.h5")


def test_each_run_starts_from_the_champion_of_its_reward_and_world(source_trace):
    trace = mal_cli.train(
        from_trace=source_trace,
        reward=["difference", "local"],
        worlds=3,
        rovers=4,
        generations=1,
        mutation_scale=0,
    )
    reward_indices, world_indices, rover_indices = [1, 0], [0, 1, 0], [0, 1, 2, 0]
    expected = source_trace["champion"][np.ix_(reward_indices, world_indices, rover_indices)]
    np.testing.assert_array_equal(trace["champion"], expected)


def test_identity_hash_depends_only_on_the_champions_in_use(source_trace):
    def compute_hash():
        settings = RoverSettings.from_options(from_trace=source_trace, reward="global", worlds=1)
        return settings.compute_identity_hash()

    original_hash = compute_hash()
    source_trace["champion"][1] += 1
    assert compute_hash() == original_hash
    source_trace["champion"][0, 0, 0, 0] += 1
    assert compute_hash() != original_hash


def test_repeat_and_rerun_work_after_the_source_file_is_deleted(source_trace, mal):
    command_line = "rovers train --from source.h5 --reward global --worlds 2 --generations 3 --json"
    report = mal(command_line).json
    os.remove("source.h5")
    assert mal(command_line).json == report
    assert mal("rerun --json", report["trace"]).json["matches"]
    mal(command_line, "--seed", 1).assert_refused("source.h5")


def test_warm_start_can_be_swept_and_is_reported_as_a_confounder(source_trace, mal):
    sweep = "sweep rovers --vary from=none,source.h5 --reward global --worlds 2 --generations 3"
    assert mal(sweep).exit_code == 0
    assert mal(sweep, "--first-world", 2).exit_code == 0
    groups = mal("compare runs --baseline from=none --json").json["groups"]
    assert {group["settings"]["from_trace"] for group in groups} == {None, "source.h5"}
    assert [group["runs"] for group in groups] == [4, 4]

    options = dict(worlds=2, generations=3)
    cold_trace = mal_cli.train(reward="global", **options)
    warm_trace = mal_cli.train(reward="difference", from_trace=source_trace, **options)
    comparison = mal_cli.compare(cold_trace, warm_trace, baseline="global")
    assert "from" in comparison["groups"][1]["reason"]


def test_source_with_a_different_policy_shape_or_domain_is_rejected(source_trace, mal):
    Path("c.toml").write_text('from = "source.h5"\nhidden = 5\n')
    mal("rovers train --config c.toml").assert_refused("--hidden 10", "5")
    mal_cli.play(runs=2, steps=20, out="game.h5")
    mal("rovers train --from game.h5").assert_refused("popgame")


def test_shared_policy_requires_a_source_with_a_shared_policy(source_trace, mal):
    command_line = "rovers train --shared-policy --generations 1 --worlds 1 --from"
    mal(command_line, "source.h5").assert_refused("different policies", "--shared-policy")
    mal_cli.train(shared_policy=True, generations=2, worlds=1, out="shared.h5")
    assert mal(command_line, "shared.h5").exit_code == 0


def test_held_out_worlds_exclude_the_training_world_of_the_source(source_trace):
    options = dict(resample_worlds=True, test_worlds=3, worlds=2, generations=1)
    cold_trace = mal_cli.train(from_trace=None, **options)
    warm_trace = mal_cli.train(from_trace=source_trace, **options)
    cold_pois, warm_pois = cold_trace["poi_position"], warm_trace["poi_position"]
    np.testing.assert_array_equal(cold_pois[:, :1], source_trace["poi_position"])
    np.testing.assert_array_equal(warm_pois[:, :2], cold_pois[:, 1:])
    assert warm_trace.method_versions
    assert not mal_cli.train(from_trace=cold_trace, **options).method_versions
    extended_paths = mal_cli.replay(warm_trace, steps=30)["paths"]
    np.testing.assert_array_equal(extended_paths[..., :26, :], warm_trace["path"][0])
