"""A trace is reused only while the user's functions return the same values."""

import gc
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY, assert_same_numbers, start_command, wait_for_command

import mal_cli
from mal_cli.config.validators import FunctionValidator
from mal_cli.running.behaviour import check_worker
from mal_cli.traces import hdf5
from mal_cli.usercode.loader import LoadedFunction

FUNCTIONS_FILE = DATA_DIRECTORY / "faults/functions.py"
TRAIN_COMMAND = "rovers train --generations 30 --worlds 2 --json"
READ_SIGN = "float(os.environ['SIGN'])"
FINAL_X = "e.paths[:, :, -1, 0]"
COUNT_NEAR_POI = "(np.abs(e.paths[:, :, -1] - e.pois[0, :2]).max(-1) < 0.05).sum(1)"


def write_function(expression, preamble=""):
    Path("f.py").write_text(
        f"import os, numpy as np\n{preamble}\ndef f(e):\n    return {expression}\n"
    )


@pytest.fixture
def set_sign(monkeypatch):
    """A function that sets the environment variable SIGN and the file sign.npy. Both start at 1."""

    def set_value(sign):
        monkeypatch.setenv("SIGN", str(sign))
        np.save("sign.npy", sign)

    set_value(1)
    return set_value


def test_a_changed_environment_variable_causes_a_recomputation(mal, set_sign):
    command_line = f"{TRAIN_COMMAND} --reward {FUNCTIONS_FILE}:read_environment"
    positive_report = mal(command_line).json
    set_sign(-1)
    negative_report = mal(command_line).json
    expected_runs = mal(command_line, "--out", "reference").json["runs"]
    assert negative_report["runs"] == expected_runs != positive_report["runs"]
    set_sign(1)
    repeated = mal(command_line)
    assert repeated.json == positive_report and "finished already" in repeated.stderr


@pytest.mark.parametrize(
    "command, expression, preamble",
    [
        (f"{TRAIN_COMMAND} --reward", f"W * {FINAL_X}", f"W = {READ_SIGN}"),
        (f"{TRAIN_COMMAND} --reward", f"W * {FINAL_X}", "W = np.load('sign.npy')"),
        (f"{TRAIN_COMMAND} --reward", f"np.load('sign.npy') * {FINAL_X}", ""),
        (f"{TRAIN_COMMAND} --reward", f"({READ_SIGN} if e.generation > 20 else 1) * {FINAL_X}", ""),
        (f"{TRAIN_COMMAND} --reward", f"{READ_SIGN} * {FINAL_X}.astype(float) + 1e12", ""),
        (
            f"{TRAIN_COMMAND} --seed 3 --reward",
            f"({READ_SIGN} if e.settings.seed else 1) * {FINAL_X}",
            "",
        ),
        (f"{TRAIN_COMMAND} --objective", f"{READ_SIGN} * {COUNT_NEAR_POI}", ""),
        ("popgame --steps 50 --runs 2 --json --learner", f"e.choice * 0 + ({READ_SIGN} > 0)", ""),
        ("popgame --steps 50 --runs 2 --json --groups", f"e.choice * 0 + ({READ_SIGN} > 0)", ""),
    ],
)
def test_changed_behaviour_is_neither_reused_nor_overwritten(
    command, expression, preamble, mal, set_sign
):
    write_function(expression, preamble)
    option_value = "9:f.py:f" if command.endswith("groups") else "f.py:f"
    command_line = f"{command} {option_value}"
    trace_path = mal(command_line).json["trace"]
    original_bytes = Path(trace_path).read_bytes()
    assert mal(command_line).json["trace"] == trace_path
    set_sign(-1)
    assert mal(command_line).json["trace"] != trace_path
    mal(command_line, "--out", trace_path).assert_refused(
        "f.py:f returned different values", "--force"
    )
    assert Path(trace_path).read_bytes() == original_bytes


@pytest.mark.slow
def test_an_edit_to_an_editable_package_gives_a_new_trace(monkeypatch):
    for directory in "source/lab", "source/lab-1.dist-info":
        Path(directory).mkdir(parents=True)
    Path("source/lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("source/lab-1.dist-info/top_level.txt").write_text("lab\n")
    write_function(f"lab.SIGN * {FINAL_X}", "import lab")
    monkeypatch.setenv("PYTHONPATH", str(Path("source").resolve()))
    reports = []
    for sign in 1, -1:
        Path("source/lab/__init__.py").write_text(f"SIGN = {sign}\n")
        reports.append(wait_for_command(start_command(f"{TRAIN_COMMAND} --reward f.py:f")).json)
    assert not mal_cli.load(reports[0]["trace"]).settings.reward[0].modules
    assert reports[0]["runs"] != reports[1]["runs"]


@pytest.mark.slow
def test_sweep_and_tune_detect_changed_behaviour(mal, set_sign):
    write_function(f"{READ_SIGN} * {FINAL_X}")
    options = "--reward f.py:f --generations 2 --population 2 --steps 3 --worlds 2 --json"
    sweep_command = f"sweep rovers --vary rovers=2,3 {options}"
    tune_command = f"tune rovers --trials 2 {options}"
    original_paths = mal(sweep_command).json["traces"]
    original_comparison = mal(tune_command).json["comparison"]
    set_sign(-1)
    points = mal(sweep_command, "--dry-run").json["points"]
    assert [point["state"] for point in points] == ["missing"] * 2
    assert not set(mal(sweep_command).json["traces"]) & set(original_paths)
    mal(tune_command).assert_refused("not from this search")
    assert mal(tune_command, "--force").json["comparison"] != original_comparison


def test_runs_pool_across_seeds_but_not_across_behaviours(mal, set_sign):
    write_function(f"{READ_SIGN} * {FINAL_X} * (1 + e.settings.seed)")
    for sign, seed in (1, 0), (1, 1), (-1, 2):
        set_sign(sign)
        assert mal(f"{TRAIN_COMMAND} --reward f.py:f --seed {seed}").exit_code == 0
    groups = mal("compare runs --json").json["groups"]
    assert sorted(group["runs"] for group in groups) == [2, 4]
    label = groups[0]["settings"]["reward"]
    assert label.startswith("f.py:f@") and label in mal("show runs").stdout
    assert mal("compare runs --json --where", f"reward={label}").json["groups"][0]["runs"] in (2, 4)


def test_objectives_that_behaved_differently_get_no_verdict(mal, set_sign):
    write_function(f"{READ_SIGN} * e.paths[:, :, -1, 0].sum(1)")
    for sign, reward in (1, "global"), (1, "difference"), (-1, "local"):
        set_sign(sign)
        assert mal(f"{TRAIN_COMMAND} --objective f.py:f --reward {reward}").exit_code == 0
    groups = mal("compare runs --baseline global --json").json["groups"]
    assert [group["verdict"] is None for group in groups] == [False, False, True]


def test_a_worker_whose_function_behaves_differently_is_refused(set_sign):
    write_function(f"{READ_SIGN} * {FINAL_X}")
    settings = mal_cli.train(reward="f.py:f", generations=2, worlds=1).settings
    check_worker(settings.from_json_values(json.loads(settings.to_json())))
    set_sign(-1)
    with pytest.raises(ValueError, match="different values on a worker"):
        check_worker(settings.from_json_values(json.loads(settings.to_json())))


def test_a_function_that_raises_on_the_probe_trains_but_is_never_reused(mal):
    write_function(f"{FINAL_X} * (1 // int(not (e.actions == 0).all((2, 3)).any()))")
    command_line = f"{TRAIN_COMMAND} --reward f.py:f --steps 3 --first-weights 0.1"
    assert mal(command_line).exit_code == 0
    mal(command_line).assert_refused("no record", "--force")


@pytest.mark.parametrize("name", ["user-reward", "user-learners"])
def test_a_trace_without_a_behaviour_digest_opens_and_reruns_but_is_not_reused(name, mal):
    path = DATA_DIRECTORY / f"format-1/{name}.h5"
    old_trace = hdf5.read_trace(path)
    assert len(old_trace.settings.methods) == len(old_trace["done"])
    assert mal("rerun --run-stored-code --json", path).json["matches"]
    Path("old.h5").write_bytes(path.read_bytes())
    run_experiment = mal_cli.train if name == "user-reward" else mal_cli.play
    with pytest.raises(ValueError, match="no record"):
        run_experiment(out="old.h5", **old_trace.settings.get_values())
    new_trace = run_experiment(out="new.h5", **old_trace.settings.get_values())
    assert_same_numbers(old_trace, new_trace)
    groups = mal("compare old.h5 new.h5 --json").json["groups"]
    methods = old_trace.settings.methods
    user_methods = [
        method for method in methods if old_trace.settings.list_method_functions(method)
    ]
    assert len(groups) == len(methods) + len(user_methods)


def test_groups_whose_learners_do_not_reference_epsilon_keep_their_methods(mal):
    path = DATA_DIRECTORY / "format-1/user-groups.h5"
    trace = hdf5.read_trace(path)
    assert list(map(str, trace.settings.methods)) == trace["method"].tolist()
    assert mal("rerun --run-stored-code --json", path).json["matches"]


def test_deleting_a_program_unloads_its_module():
    write_function("1")
    original_modules = set(sys.modules)
    program = LoadedFunction(FunctionValidator().parse_value("f.py:f"))
    (name,) = [name for name in set(sys.modules) - original_modules if name.startswith("mal_user")]
    del program
    assert name not in sys.modules


def test_repeated_training_retains_only_the_latest_modules_of_a_file():
    write_function(FINAL_X, "UNIQUE_MARKER = 1")
    traces = [mal_cli.train(reward="f.py:f", generations=2, worlds=1) for _ in range(4)]
    gc.collect()
    names = [name for name in sys.modules if name.startswith("mal_user")]
    assert sum(hasattr(sys.modules[name], "UNIQUE_MARKER") for name in names) == 2 < len(traces)


def test_changed_objective_is_detected_between_runs_with_different_reward_params(mal, set_sign):
    write_function(f"{READ_SIGN} * e.paths[:, :, -1, 0].sum(1)")
    Path("r.py").write_text(f"def r(e):\n    return e.params['w'] * {FINAL_X}\n")
    for sign, options in (1, "global"), (1, "r.py:r --param w=1"), (-1, "r.py:r --param w=2"):
        set_sign(sign)
        assert mal(f"{TRAIN_COMMAND} --objective f.py:f --reward {options}").exit_code == 0
    groups = mal("compare runs --baseline global --json").json["groups"]
    assert [group["verdict"] is None for group in groups] == [False, False, True]
