"""Traces and configs of earlier releases behave as they did in those releases.

mal 0.1.0 wrote `popgame*.h5`, `critic-*.h5` and `*-file.h5`, and 0.2.1 wrote `RESUMABLE_NAMES`.
"""

import json
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import DATA_DIRECTORY, assert_same_numbers

import mal_cli
from mal_cli.errors import InputError
from mal_cli.traces import hdf5

FORMAT_1_DIRECTORY = DATA_DIRECTORY / "format-1"
RESUMABLE_NAMES = "coevolution", "es", "paper-game"
CRITIC_PATHS = [FORMAT_1_DIRECTORY / f"critic-{name}.h5" for name in ("default", "ablation")]


def copy_trace(name):
    return shutil.copy(FORMAT_1_DIRECTORY / f"{name}.h5", "t.h5")


def load_trace(name):
    return mal_cli.load(FORMAT_1_DIRECTORY / f"{name}.h5")


def delete_arrays(path, *names):
    with h5py.File(path, "a") as file:
        dimensions = json.loads(file.attrs["dimensions"])
        for name in names:
            del file[name], dimensions[name]
        file.attrs["dimensions"] = np.bytes_(json.dumps(dimensions))


@pytest.mark.parametrize("path", sorted(FORMAT_1_DIRECTORY.glob("*.h5")), ids=lambda p: p.stem)
def test_every_stored_setting_is_readable_and_no_array_is_added(path):
    with h5py.File(path) as file:
        stored_settings = json.loads(file.attrs["settings"])
        stored_names = set(file) - {"resume"}
    trace = pickle.loads(pickle.dumps(hdf5.read_trace(path, load_checkpoints=True)))
    loaded_settings = json.loads(trace.to_xarray().attrs["settings"])
    assert {name: loaded_settings[name] for name in stored_settings} == stored_settings
    assert trace.arrays.keys() == stored_names


@pytest.mark.parametrize("name", [*RESUMABLE_NAMES, "learners", "groups", "popgame"])
def test_an_unfinished_trace_resumes_to_the_numbers_of_an_uninterrupted_run(name):
    unfinished = hdf5.read_trace(copy_trace(f"{name}-unfinished"), load_checkpoints=True)
    assert unfinished.checkpoints
    run_experiment = mal_cli.train if unfinished.settings.domain == "rovers" else mal_cli.play
    resumed = run_experiment(out="t.h5", **unfinished.settings.get_values())
    expected = load_trace(name)
    for trace in resumed, mal_cli.load("t.h5"):
        assert_same_numbers(trace, expected)
        assert trace.identity == expected.identity


def test_a_migrated_checkpoint_can_be_saved_and_resumed_again():
    unfinished = hdf5.read_trace(copy_trace("popgame-unfinished"), load_checkpoints=True)
    Path("t.h5").write_bytes(hdf5.encode_trace(unfinished))
    resumed = mal_cli.play(out="t.h5", **unfinished.settings.get_values())
    assert_same_numbers(resumed, load_trace("popgame"))


def test_a_current_checkpoint_without_best_counts_is_reported_as_damage():
    settings = mal_cli.load(copy_trace("paper-game-unfinished")).settings
    with h5py.File("t.h5", "a") as file:
        del file["resume/0-0/best_counts"]
    with pytest.raises(InputError, match="damaged"):
        mal_cli.play(out="t.h5", **settings.get_values())


def test_a_game_trace_without_intervals_has_sampled_curves_and_no_efficiency():
    trace = hdf5.read_trace(FORMAT_1_DIRECTORY / "popgame.h5", ["interval_played_error"])
    expected_errors = np.square(trace["played_count"] - trace["equilibrium"]).sum(-1)
    np.testing.assert_array_equal(trace["interval_played_error"], expected_errors)
    np.testing.assert_array_equal(trace["interval_mean_reward"], trace["reward"])
    for name in "efficiency", "interval_efficiency", "most_played_count":
        assert np.isnan(trace[name]).all() and name not in trace


@pytest.mark.parametrize("name, has_band", [("popgame", False), ("paper-game", True)])
def test_the_counts_legend_has_a_band_only_if_extrema_were_recorded(name, has_band):
    axes = mal_cli.plot(load_trace(name), kind="counts").axes[0]
    assert ("played, least to most" in axes.get_legend_handles_labels()[1]) == has_band


@pytest.mark.parametrize("name", ["efficiency", "interval_greedy_error", "most_played_count"])
def test_a_game_trace_that_lacks_one_newer_array_is_reported_as_damage(name, mal):
    delete_arrays(copy_trace("paper-game"), name)
    mal("show t.h5").assert_refused("damaged")


def test_a_learner_that_ran_without_epsilon_equals_its_source():
    settings = load_trace("user-learners").settings
    unmigrated_settings = settings.from_json_values(json.loads(settings.to_json()))
    assert len(settings.methods) < len(unmigrated_settings.methods)
    assert len({settings, unmigrated_settings}) == 1


def test_retired_settings_are_readable_only_in_traces_that_store_them(mal):
    expected = {"critic_learning_rate": 0.1, "critic_without": "g"}
    assert load_trace("critic-ablation").retired_settings == expected
    assert mal("show --json", CRITIC_PATHS[1]).json["settings"].items() >= expected.items()
    assert not mal_cli.load(
        mal_cli.train(generations=1, worlds=1, out="t.h5").path
    ).retired_settings


def test_retired_settings_separate_only_the_runs_of_the_retired_method(mal):
    groups = mal("compare --json", *CRITIC_PATHS).json["groups"]
    assert [group["settings"]["reward"] for group in groups] == ["global", "critic", "critic"]
    assert [group["settings"]["critic_without"] for group in groups[1:]] == ["nothing", "g"]
    table = mal_cli.table(*CRITIC_PATHS, where=["reward=critic", "critic-without=g"])
    assert table["critic_learning_rate"].tolist() == [0.1, 0.1]


def test_retired_settings_appear_in_a_listing_and_in_an_extracted_config(mal):
    mal_cli.train(generations=1, worlds=1, out="t.h5")
    assert "critic-without" in mal("show t.h5", *CRITIC_PATHS).stdout
    config_path = mal("rerun --write-to files --json", CRITIC_PATHS[1]).json["files"][0]
    assert 'critic-without = "g"' in Path(config_path).read_text()


def test_an_invalid_retired_value_is_reported_as_damage(mal):
    with h5py.File(copy_trace("critic-default"), "a") as file:
        stored_settings = json.loads(file.attrs["settings"])
        file.attrs["settings"] = np.bytes_(json.dumps(stored_settings | {"critic_without": [1]}))
    mal("show t.h5").assert_refused("damaged")


def test_a_config_may_give_a_retired_setting_only_its_default(mal):
    command_line = "rovers train --generations 1 --worlds 1 --json"
    Path("c.toml").write_text('critic-learning-rate = 0.03\ncritic_without = "nothing"\n')
    assert mal(f"{command_line} --config c.toml").json["trace"] == mal(command_line).json["trace"]
    Path("c.toml").write_text('critic-without = "g"\n')
    mal(f"{command_line} --config c.toml").assert_refused("c.toml: critic-without has been removed")


@pytest.mark.parametrize("command", ["sweep rovers --vary", "tune rovers --search"])
def test_a_retired_setting_is_not_varied(command, mal):
    mal(command, "critic-learning-rate=0.03,0.1").assert_refused("has been removed")


def test_a_trace_whose_file_had_ignored_columns_opens_but_is_not_built_on(mal):
    path = FORMAT_1_DIRECTORY / "ignored-columns-file.h5"
    assert len(mal("compare --json", path).json["groups"]) == 2
    for command in "rovers replay", "rovers train --from":
        mal(command, path).assert_refused("further columns", "train again")
    mal("rerun", path).assert_refused("retired")


def test_a_trace_whose_file_is_now_invalid_opens_and_its_file_can_be_extracted(mal):
    path = FORMAT_1_DIRECTORY / "invalid-file.h5"
    assert len(mal("compare --json", path).json["groups"]) == 2
    file_path = mal("rerun --write-to files --json", path).json["files"][1]
    assert "fast" in Path(file_path).read_text()
    mal("rovers train --config files/config.toml").assert_refused("speed", "fast")
    mal("rovers train --out", copy_trace("invalid-file")).assert_refused("another experiment")


def test_a_trace_whose_file_was_misparsed_opens_but_is_not_reused():
    trace = mal_cli.load(copy_trace("radians-file"))
    assert mal_cli.replay(trace) is not None
    with pytest.raises(InputError, match="parsed its input files differently"):
        mal_cli.train(out="t.h5", **trace.settings.get_values())
