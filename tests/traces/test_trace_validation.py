"""A trace whose types or shapes contradict its settings is rejected as damaged."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli
from mal_cli.traces import hdf5

FORMAT_1_DIRECTORY = DATA_DIRECTORY / "format-1"
COMMANDS = "show", "compare", "export", "rerun", "rovers replay --out champion.py"


def assert_commands_report_damage(mal):
    for command in COMMANDS:
        mal(command, "t.h5").assert_refused("t.h5 is a damaged trace")
    assert not Path("champion.py").exists()


@pytest.fixture
def trace_file():
    mal_cli.train(generations=2, worlds=2, out="t.h5")
    with h5py.File("t.h5", "a") as file:
        yield file


@pytest.mark.parametrize(
    "name, values",
    [
        ("world", np.array(["0; print('run')", "1"], h5py.string_dtype())),
        ("reward", np.zeros(1)),
        ("champion", np.zeros((1, 2, 3, 111), np.float32)),
        ("score", np.zeros((1, 2, 2), np.int32)),
        ("done", np.array([[2, 3]])),
        ("done", np.array([[2, -1]])),
        ("ceiling", None),
    ],
)
def test_an_edited_array_is_reported_as_damage(name, values, trace_file, mal):
    del trace_file[name]
    if values is not None:
        trace_file[name] = values
    trace_file.close()
    assert_commands_report_damage(mal)


@pytest.mark.parametrize(
    "change",
    [
        {"hidden": 11},
        {"hidden": "10"},
        {"hidden": 10.0},
        {"rovers": 4},
        {"rovers": None},
        {"max_move": "1.0; print('run')"},
        {"reward": "global"},
        {"reward": ["unknown"]},
        {"activation": 3},
        {"shared_policy": "false"},
        {"poi_file": "t.h5"},
        {"objective": {"path": 1, "text": "", "function": "f"}},
        {"from_trace": {"path": "a", "text": "", "function": "", "data": "{}"}},
        {"param": {"w": [1]}},
    ],
    ids=str,
)
def test_an_edited_setting_is_reported_as_damage(change, trace_file, mal):
    stored_settings = json.loads(trace_file.attrs["settings"])
    trace_file.attrs["settings"] = np.bytes_(json.dumps(stored_settings | change))
    trace_file.close()
    assert_commands_report_damage(mal)


@pytest.mark.parametrize(
    "name, value",
    [("format_version", "1"), ("method_versions", '{"global": "2"}'), ("dimensions", "{}")],
)
def test_an_edited_attribute_is_reported_as_damage(name, value, trace_file, mal):
    trace_file.attrs[name] = np.bytes_(value)
    trace_file.close()
    assert_commands_report_damage(mal)


def test_edited_world_labels_are_reported_as_damage(trace_file, mal):
    trace_file["world"][1] = 7
    trace_file.close()
    mal("rovers replay t.h5").assert_refused("damaged")


@pytest.mark.parametrize(
    "trace_name, array_name, corrupt_array",
    [
        ("odd-inputs", "policies", lambda array: array[:, :, :-1]),
        ("odd-inputs", "parents", lambda array: array + 50),
        ("odd-inputs", "rng", lambda array: array.astype(float)),
        ("popgame", "capacity_now", lambda array: array[:-1]),
        ("learners", "counts", lambda array: array[..., :-1]),
    ],
)
def test_an_edited_checkpoint_is_not_resumed(trace_name, array_name, corrupt_array):
    shutil.copy(FORMAT_1_DIRECTORY / f"{trace_name}-unfinished.h5", "t.h5")
    trace = hdf5.read_trace("t.h5", load_checkpoints=True)
    trace.identity = trace.settings.compute_identity_hash()
    checkpoint = next(iter(trace.checkpoints.values()))
    checkpoint[array_name] = corrupt_array(checkpoint[array_name])
    Path("t.h5").write_bytes(hdf5.encode_trace(trace))
    run_experiment = mal_cli.train if trace.settings.domain == "rovers" else mal_cli.play
    with pytest.raises(ValueError, match="damaged"):
        run_experiment(out="t.h5", **trace.settings.get_values())


def test_runs_with_the_wrong_gradient_open_but_are_never_resumed_or_pooled():
    old_trace = hdf5.read_trace(
        shutil.copy(FORMAT_1_DIRECTORY / "odd-inputs-unfinished.h5", "t.h5")
    )
    is_current = [old_trace.is_current(reward) for reward in old_trace.settings.reward]
    assert is_current == [True, False, False, False]
    with pytest.raises(ValueError, match="another experiment"):
        mal_cli.train(out="t.h5", **old_trace.settings.get_values())
    new_trace = mal_cli.train(**old_trace.settings.get_values())
    generation_count = old_trace["done"].min()
    has_equal_loss = (new_trace["loss"] == old_trace["loss"])[1:, :, :generation_count].all((1, 2))
    assert not has_equal_loss.any()
    assert (new_trace["score"] == old_trace["score"])[0, :, :generation_count].all()
    # Either change makes the number of network inputs even.
    for overrides in {"sectors": 4}, {"rover_file": None}:
        settings = old_trace.settings.replace_values(**overrides)
        assert not settings.get_method_versions(settings.methods).keys() & set(settings.reward)
