"""`mal rovers replay` and `mal_cli.replay`: scores, exported paths, and held-out worlds."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mal_cli
from mal_cli.learning.seeds import Purpose
from mal_cli.rovers import worlds
from mal_cli.traces import hdf5


def train_rovers(**options):
    return mal_cli.train(**dict(reward="global", generations=4, worlds=3, out="runs") | options)


def read_first_row(csv_path):
    return next(csv.DictReader(Path(csv_path).read_text().splitlines()))


@pytest.mark.parametrize("options", ["", "--resample-worlds --test-worlds 3 --frame heading"])
def test_replay_reproduces_the_stored_scores_exactly(options, mal):
    report = mal(f"rovers train --generations 40 --worlds 2 --out a.h5 --json {options}").json
    trained_runs = report["runs"]
    cases = [("", "score")]
    if not options:  # with resampled worlds, --best replays on new worlds
        cases.append(("--best", "best_score"))
    for replay_option, score_name in cases:
        replayed_runs = mal(f"rovers replay a.h5 --json {replay_option}").json["runs"]
        expected_fraction = trained_runs[0][score_name] / trained_runs[0]["ceiling"]
        assert replayed_runs[0]["fraction"] == pytest.approx(expected_fraction)
        assert [(run["score"], run["ceiling"]) for run in replayed_runs] == [
            (run[score_name], run["ceiling"]) for run in trained_runs
        ]
    held_out_runs = mal("rovers replay a.h5 --new-worlds 4 --json").json["runs"]
    assert held_out_runs[0]["ceiling"] != trained_runs[0]["ceiling"]


def test_replayed_paths_can_be_scored_and_animated(mal):
    trace = mal_cli.train(
        reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5"
    )
    mal(
        "rovers replay runs/both.h5 --reward difference --world 2 "
        "--out paths.csv --pois-out pois.csv"
    )
    scores = mal("rovers score --poi-file pois.csv --paths paths.csv --json").json
    assert scores["global"] == pytest.approx(trace["score"][1, 2, -1], rel=1e-5)

    result = mal("rovers replay runs/both.h5 --world 0 --poi-file pois.csv --pois-out copy.csv")
    assert result.exit_code == 0
    assert read_first_row("copy.csv")["x"] == read_first_row("pois.csv")["x"]

    mal("rovers replay runs/both.h5 --out team.gif")
    with Image.open("team.gif") as animation:
        assert animation.n_frames == 26
    mal("rovers replay runs/both.h5 --world 9").assert_refused("0 to 3")


def test_new_worlds_are_disjoint_from_training_and_test_worlds(mal):
    trace = train_rovers(resample_worlds=True, worlds=1)
    output = mal("rovers replay --new-worlds 4 --pois-out p.csv", trace.path).stdout
    assert "on new worlds" in output
    training_x = worlds.generate_worlds(trace.settings, 0, Purpose.TRAINING, 4).pois[..., 0]
    new_x = np.loadtxt("p.csv", np.float32, delimiter=",", skiprows=1)[:, 2]
    assert len(new_x) == 12
    assert not np.isin(new_x, [*training_x.flat, *trace["poi_position"].flat]).any()


def test_replay_output_describes_its_worlds_and_unfinished_runs(mal):
    Path("p.csv").write_text("1,2,3\n")
    Path("r.csv").write_text("5,5\n")
    fixed_world_trace = train_rovers(poi_file="p.csv", rover_file="r.csv")
    mal("rovers replay --new-worlds 16", fixed_world_trace.path).assert_refused("nothing to redraw")
    output = mal("rovers replay --new-worlds 2", train_rovers(poi_file="p.csv").path).stdout
    assert "among the POIs of p.csv, from new starts" in output
    fixed_world_trace["done"][:] = 1
    Path("unfinished.h5").write_bytes(hdf5.encode_trace(fixed_world_trace))
    output = mal("rovers replay unfinished.h5").stdout
    assert "Unfinished" in output and "Last" not in output


def test_replay_with_more_steps_extends_the_stored_paths():
    trace = mal_cli.train(reward=["global", "difference"], worlds=2, generations=20, out="t.h5")
    scores = mal_cli.replay(trace)["scores"]
    np.testing.assert_array_equal(scores.reshape(2, 2), trace["score"][..., -1])
    extended_paths = mal_cli.replay("t.h5", steps=40, reward="global", world=1)["paths"]
    assert extended_paths.shape == (1, 1, 3, 41, 2)
    np.testing.assert_array_equal(extended_paths[0, :, :, :26], trace["path"][0, 1])


def test_best_champion_is_not_reported_as_held_out_on_its_selection_worlds(mal):
    trace = mal_cli.train(resample_worlds=True, test_worlds=3, worlds=2, generations=9, out="t.h5")
    best_replay = mal_cli.replay(trace, best=True)
    assert not np.isin(best_replay["paths"][..., 0, :], trace["start_position"]).any()
    unseen_replay = mal_cli.replay(trace, best=True, new_worlds=3)
    np.testing.assert_array_equal(best_replay["scores"], unseen_replay["scores"])
    assert "Best champions on new worlds" in mal("rovers replay t.h5 --best").stdout
    assert "on the worlds that chose it" in mal("compare t.h5 --metric best_fraction").stdout
