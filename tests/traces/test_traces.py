"""The trace file format, and the rules for finding and overwriting traces."""

import errno
import io
import os
import pickle
import shutil
from pathlib import Path

import h5py
import numba
import numpy as np
import pytest
import xarray
from helpers import DATA_DIRECTORY, assert_same_numbers

import mal_cli
from mal_cli.config.settings import Settings
from mal_cli.errors import InputError
from mal_cli.traces import hdf5, store

FORMAT_1_DIRECTORY = DATA_DIRECTORY / "format-1"
GAME_COMMAND = "popgame --steps 100 --runs 2"


def test_a_trace_round_trips_through_hdf5():
    rover_trace = mal_cli.train(generations=3, worlds=2, out="runs")
    game_trace = mal_cli.play(steps=9, out="runs")
    for trace in rover_trace, game_trace:
        loaded_trace = mal_cli.load(trace.path)
        assert_same_numbers(trace, loaded_trace)
        assert loaded_trace.settings == trace.settings and loaded_trace.complete
        with h5py.File(trace.path) as file:
            assert file.attrs["format_version"] == file.attrs["complete"] == 1
            assert "resume" not in file


def test_a_pickled_trace_has_its_derived_metrics():
    for trace, metric in (
        (mal_cli.train(generations=2, worlds=2), "fraction"),
        (mal_cli.play(steps=9), "greedy_error_per_agent"),
    ):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(trace))[metric], trace[metric])


def test_traces_of_both_domains_and_unfinished_traces_open_in_xarray():
    rover_trace = mal_cli.train(
        reward=["global", "approx"], generations=3, first_world=5, worlds=2, out="r.h5"
    )
    with xarray.open_dataset("r.h5", engine="h5netcdf") as dataset:
        scores = dataset.score.sel(reward="approx", world=6)
        np.testing.assert_array_equal(scores, rover_trace["score"][1, 1])
        assert dataset.path.sel(axis="y").dims == ("reward", "world", "test_world", "rover", "step")
    game_trace = mal_cli.play(epsilon=[0.1, 0.01], steps=1000, out="g.h5")
    with xarray.open_dataset("g.h5", engine="h5netcdf") as dataset:
        greedy_counts = dataset.greedy_count.sel(epsilon=0.01, run=3, step=4)
        np.testing.assert_array_equal(greedy_counts, game_trace["greedy_count"][1, 3, 2])
    unfinished_path = FORMAT_1_DIRECTORY / "rovers-unfinished.h5"
    with xarray.open_dataset(unfinished_path, engine="h5netcdf") as dataset:
        assert dataset.score.isnull().any()


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1_DIRECTORY.glob("*.h5")))
def test_traces_in_format_1_still_open(name, mal):
    path = FORMAT_1_DIRECTORY / f"{name}.h5"
    with h5py.File(path) as file:
        numeric_arrays = {
            key: file[key][()] for key in file if key not in ("resume", "reward", "axis", "method")
        }
    trace = mal_cli.load(path)
    for key, expected in numeric_arrays.items():
        np.testing.assert_array_equal(trace[key], expected)
    assert mal("show --json", path).json["complete"] == ("unfinished" not in name)
    assert mal("plot --out figure.png", path).exit_code == 0


@pytest.mark.parametrize("name", ["rovers", "popgame", "learners", "groups"])
def test_results_change_only_with_the_results_version(name):
    run_experiment = mal_cli.train if name == "rovers" else mal_cli.play
    reference = mal_cli.load(FORMAT_1_DIRECTORY / f"{name}.h5")
    settings = reference.settings
    assert reference.results_version == settings.results_version, "add traces of the new version"
    current_indices = [
        index for index, method in enumerate(settings.methods) if reference.is_current(method)
    ]
    outdated_count = 1 if name == "rovers" else 0  # the critic
    assert len(current_indices) == len(settings.methods) - outdated_count
    recomputed = run_experiment(**settings.get_values())

    # Runs of the current methods resume from their checkpoints, and outdated ones restart.
    unfinished = hdf5.read_trace(
        FORMAT_1_DIRECTORY / f"{name}-unfinished.h5", load_checkpoints=True
    )
    for key in [key for key in unfinished.checkpoints if key[0] not in current_indices]:
        unfinished["done"][key] = unfinished["nonfinite"][key] = 0
        del unfinished.checkpoints[key]
    assert unfinished.checkpoints
    unfinished.identity = recomputed.identity
    unfinished.method_versions = recomputed.method_versions
    Path("resumed.h5").write_bytes(hdf5.encode_trace(unfinished))
    resumed = run_experiment(out="resumed.h5", **settings.get_values())

    for trace in recomputed, resumed:
        for variable, dims in reference.dims.items():
            rows = current_indices if dims[0] == settings.method_setting else ...
            np.testing.assert_array_equal(
                trace[variable][rows], reference[variable][rows], variable
            )


def test_version_1_of_the_critic_is_not_pooled_and_its_options_are_removed(mal):
    old_trace = mal_cli.load(FORMAT_1_DIRECTORY / "rovers.h5")
    current_trace = mal_cli.train(**old_trace.settings.get_values())
    groups = mal_cli.compare(old_trace, current_trace)["groups"]
    assert [group["settings"]["reward"] for group in groups].count("critic") == 2
    assert len(groups) == len(old_trace.settings.methods) + 1
    with pytest.raises(ValueError, match="removed"):
        mal_cli.train(reward="critic", critic_learning_rate=0.1)
    assert "critic-without" not in mal("rovers train --help").stdout


def test_a_new_results_version_never_reuses_a_trace(mal, monkeypatch):
    old_path = mal(f"{GAME_COMMAND} --json").json["trace"]
    monkeypatch.setattr(Settings, "results_version", 2)
    assert mal(f"{GAME_COMMAND} --json").json["trace"] != old_path
    mal(GAME_COMMAND, "--out", old_path).assert_refused("another experiment")


def test_an_unrelated_file_is_overwritten_only_with_force(mal):
    command_line = f"{GAME_COMMAND} --out notes.h5"
    Path("notes.h5").write_text("user data")
    mal(command_line).assert_refused("--force")
    assert Path("notes.h5").read_text() == "user data"
    assert mal(f"{command_line} --force").exit_code == 0
    mal(f"{command_line} --seed 1").assert_refused("another experiment")
    assert "finished already" in mal(f"{command_line} --jobs 1 --checkpoint-every 1").stderr


def test_a_trace_never_overwrites_one_with_more_progress():
    finished = mal_cli.load(FORMAT_1_DIRECTORY / "popgame.h5")
    unfinished = mal_cli.load(FORMAT_1_DIRECTORY / "popgame-unfinished.h5")
    for trace in unfinished, finished, unfinished:
        store.save_trace(trace, Path("t.h5"))
    assert mal_cli.load("t.h5").complete


def test_non_traces_and_truncated_or_newer_traces_are_refused(mal):
    Path("text.h5").write_text("text")
    h5py.File("empty.h5", "w").close()
    Path("truncated.h5").write_bytes((FORMAT_1_DIRECTORY / "rovers.h5").read_bytes()[:5000])
    shutil.copy(FORMAT_1_DIRECTORY / "rovers.h5", "newer.h5")
    with h5py.File("newer.h5", "a") as file:
        file.attrs["format_version"] = 2
    expected_errors = {
        "text.h5": "not a mal trace",
        "empty.h5": "not a mal trace",
        "truncated.h5": "damaged",
        "newer.h5": "upgrade",
    }
    for file_name, expected_error in expected_errors.items():
        for command in "show", "compare", "export", "plot --out a.png", "rovers replay":
            mal(command, file_name).assert_refused(file_name, expected_error)


def test_a_flipped_bit_is_either_detected_or_harmless():
    path = FORMAT_1_DIRECTORY / "popgame.h5"
    original_bytes, original_trace = path.read_bytes(), mal_cli.load(path)
    detected_count = 0
    for offset in np.random.default_rng(0).integers(len(original_bytes), size=150):
        corrupt_bytes = bytearray(original_bytes)
        corrupt_bytes[offset] ^= 4
        Path("flipped.h5").write_bytes(corrupt_bytes)
        try:
            trace = mal_cli.load("flipped.h5")
        except InputError:
            detected_count += 1
        else:
            assert_same_numbers(original_trace, trace)
            assert trace.settings == original_trace.settings
    assert detected_count > 20


def test_a_flipped_bit_in_a_long_stored_source_file_is_detected():
    Path("r.py").write_text("def f(e):\n    return e.paths[:, :, 1, 0]\n" + "# note\n" * 2000)
    mal_cli.train(reward="r.py:f", generations=1, worlds=1, out="t.h5")
    Path("t.h5").write_bytes(Path("t.h5").read_bytes().replace(b"# note", b"# nota", 1))
    with pytest.raises(InputError, match="damaged"):
        mal_cli.load("t.h5")


def test_a_trace_records_the_library_versions_that_computed_it():
    trace = mal_cli.load(mal_cli.play(steps=9, out="runs").path)
    assert (trace.numpy_version, trace.numba_version) == (np.__version__, numba.__version__)
    old_trace = mal_cli.load(shutil.copy(FORMAT_1_DIRECTORY / "popgame-unfinished.h5", "old.h5"))
    assert old_trace.numpy_version is None
    mal_cli.play(out="old.h5", **old_trace.settings.get_values())
    assert mal_cli.load("old.h5").numpy_version == f"unknown, {np.__version__}"


def test_a_trace_loads_while_it_is_open_in_xarray():
    trace = mal_cli.play(steps=9, out="g.h5")
    with xarray.open_dataset("g.h5", engine="h5netcdf"):
        assert_same_numbers(trace, mal_cli.load("g.h5"))


@pytest.mark.parametrize("force_option", ["", "--force"])
@pytest.mark.parametrize("error_code", [errno.EIO, errno.EACCES])
def test_a_read_error_is_not_reported_as_damage(error_code, force_option, mal, monkeypatch):
    class FailingFile(io.FileIO):
        def readinto(self, buffer):
            if self.tell() > 2000:
                raise OSError(error_code, os.strerror(error_code))
            return super().readinto(buffer)

    original_open = Path.open

    def open_with_read_error(path, *args, **kwargs):
        return FailingFile(path) if path.name == "t.h5" else original_open(path, *args, **kwargs)

    mal(f"{GAME_COMMAND} --out t.h5")
    monkeypatch.setattr(Path, "open", open_with_read_error)
    result = mal(f"{GAME_COMMAND} --out t.h5 {force_option}")
    result.assert_refused(f"can't read t.h5: {os.strerror(error_code)}")
    assert "--force" not in result.stderr


def test_a_directory_search_follows_links_once_and_skips_non_traces_with_a_warning(caplog):
    for seed, name in enumerate(["runs/a.h5", "linked/b.h5", "outside.h5"]):
        mal_cli.play(steps=9, seed=seed, out=name)
    for link, target in ("runs/x", "../linked"), ("runs/y", "../linked"), ("linked/z", "../runs"):
        Path(link).symlink_to(target)
    Path("runs/parent").symlink_to("..")
    Path("runs/classic.nc").write_bytes(b"CDF\x01" + bytes(28))
    with xarray.open_dataset("runs/a.h5", engine="h5netcdf") as dataset:
        dataset[["mean_reward"]].to_netcdf("runs/export.nc", engine="h5netcdf")
    caplog.set_level("INFO", "mal")
    assert [trace.settings.seed for trace in store.read_traces(["runs", "linked"], ())] == [0, 1]
    assert caplog.text.count("export.nc") == caplog.text.count("classic.nc") == 1
    with pytest.raises(InputError, match="export.nc is not a mal trace"):
        store.read_traces(["runs", "runs/export.nc"])
    original_bytes = Path("runs/a.h5").read_bytes()
    for damaged_bytes in original_bytes[:3000], b"\0" + original_bytes[1:]:
        Path("runs/a.h5").write_bytes(damaged_bytes)
        with pytest.raises(InputError, match="a.h5 is a damaged trace"):
            store.read_traces(["runs"])
