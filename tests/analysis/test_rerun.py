"""`mal rerun`: reproducing a trace, and extracting its stored files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli
from mal_cli.rovers.rewards import REWARDS
from mal_cli.traces.hdf5 import encode_trace

SHORT_TRAINING = dict(worlds=2, generations=3)
REWARD_SOURCE = """import helper
def f(e):
    return e.scores[:, None].repeat(3, 1) * helper.SCALE * e.params["k"]
"""


def write_trace(trace):
    Path("a.h5").write_bytes(encode_trace(trace))


def train_with_user_reward():
    Path("custom.py").write_text(REWARD_SOURCE)
    Path("helper.py").write_text("SCALE = 2\n")
    return mal_cli.train(
        reward="custom.py:f", param={"k": 2}, poi_file=[[2, 3, 5]], **SHORT_TRAINING
    )


@pytest.mark.parametrize("domain_name", ["rovers", "popgame"])
def test_trace_from_an_earlier_release_is_reproduced(domain_name, mal):
    report = mal("rerun --json", DATA_DIRECTORY / f"format-1/{domain_name}.h5").json
    assert report["matches"] and "same" in [method["verdict"] for method in report["methods"]]


def test_changed_value_and_library_version_are_reported(mal):
    trace = mal_cli.train(reward=["global", "difference"], **SHORT_TRAINING)
    trace["score"][1, 1, 0] = np.nextafter(trace["score"][1, 1, 0], np.float32(0))
    trace.numpy_version = "1.0"
    write_trace(trace)
    exit_code, stdout, _ = mal("rerun a.h5")
    assert exit_code == 1 and "other score in world 1" in stdout and "numpy was 1.0" in stdout
    methods = json.loads(mal("rerun a.h5 --json").stdout)["methods"]
    assert [method["differing"] for method in methods] == [{}, {"score": [1]}]


def test_retired_method_is_reported_and_the_others_are_checked(mal, monkeypatch):
    write_trace(mal_cli.train(reward=["global", "difference"], **SHORT_TRAINING))
    monkeypatch.setattr(REWARDS.get_method_class("global"), "version", 99)
    methods = mal("rerun a.h5 --json").json["methods"]
    assert [method["verdict"] for method in methods] == ["retired", "same"]


def test_stored_source_requires_run_stored_code(mal):
    write_trace(train_with_user_reward())
    mal("rerun a.h5").assert_refused("custom.py:f", "--run-stored-code")
    Path("helper.py").write_text("SCALE = -3\n")
    assert mal("rerun a.h5 --run-stored-code --json").json["matches"]


def test_pickled_function_requires_run_stored_code(mal):
    def broadcast_score(episodes):
        return episodes.scores[:, None].repeat(3, 1)

    write_trace(mal_cli.train(reward=broadcast_score, **SHORT_TRAINING))
    mal("rerun a.h5").assert_refused("--run-stored-code")
    assert mal("rerun a.h5 --run-stored-code --json").json["matches"]
    source_path = mal("rerun a.h5 --write-to w --json").json["files"][1]
    assert "def broadcast_score" in Path(source_path).read_text()
    mal("rovers train --config w/config.toml").assert_refused("needs reward")


def test_one_ulp_change_in_a_float64_is_detected(mal):
    trace = mal_cli.play(runs=2, steps=20)
    trace["greedy_error"][0, 1] = np.nextafter(trace["greedy_error"][0, 1], 0)
    write_trace(trace)
    (method,) = json.loads(mal("rerun a.h5 --json").stdout)["methods"]
    assert method["differing"] == {"greedy_error": [1]}


@pytest.mark.parametrize(
    "make_trace",
    [
        train_with_user_reward,
        lambda: mal_cli.play(epsilon=[0.1, 0.2], runs=2, steps=20),
        lambda: mal_cli.play(preset="bar", runs=2, steps=200),
        lambda: mal_cli.play(preset="bar", runs=2, steps=200, burn_in=100),
        lambda: mal_cli.train(
            preset="tuned", from_trace=mal_cli.train(**SHORT_TRAINING), **SHORT_TRAINING
        ),
    ],
)
def test_extracted_config_has_the_identity_of_the_trace(make_trace, mal):
    trace = make_trace()
    write_trace(trace)
    assert mal("rerun a.h5 --write-to w").exit_code == 0
    assert trace.settings.from_options("w/config.toml").compute_identity_hash() == trace.identity
    mal("rerun a.h5 --write-to w").assert_refused("not empty")


def test_files_are_extracted_only_inside_the_output_directory(mal, working_directory):
    trace = train_with_user_reward()
    (source,) = trace.settings.reward
    module_paths = "../../up.py", str(working_directory / "absolute.py"), "custom.py"
    modules = tuple((module_path, source) for module_path in module_paths)
    traversing_source = replace(source, path="../../custom.py", modules=modules)
    trace.settings = trace.settings.replace_values(reward=(traversing_source,))
    write_trace(trace)
    existing_paths = set(working_directory.rglob("*.py"))
    assert mal("rerun a.h5 --write-to nested/w").exit_code == 0
    new_paths = set(working_directory.rglob("*.py")) - existing_paths
    assert len(new_paths) == 4
    assert all(path.is_relative_to(working_directory / "nested/w") for path in new_paths)
