"""Callables passed from Python instead of FILE.py:FUNCTION: hashing, pickling and errors."""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import mal_cli
from mal_cli.config.validators import FunctionValidator
from mal_cli.usercode.loader import LoadedFunction

SMALL_SETTINGS = dict(worlds=1, generations=3, steps=3, population=2, jobs=1)
NOTEBOOK_CELL = """
import dataclasses, functools, numba, numpy as np, user_helper
WEIGHTS = np.array([1.0, 2.0])
@numba.njit
def apply_weight(x):
    return x * WEIGHTS[1]
@functools.cache
def get_cached_constant():
    return 3
@dataclasses.dataclass
class Scaled:
    factor: float
    def __call__(self, x, bias=4):
        constant = get_cached_constant() + user_helper.get_offset() + ("a" in {"a", "b", "c"})
        return self.factor * apply_weight(x) + bias + constant
def make_closure(offset):
    inner = functools.partial(Scaled(5))
    return lambda x: inner(x) + offset
f = make_closure(6)
"""


@pytest.fixture
def execute_cell(monkeypatch):
    """A function that executes source code as a notebook cell would, and returns its globals."""
    Path("user_helper.py").write_text("N = 7\ndef get_offset():\n    return N\n")
    monkeypatch.syspath_prepend(Path.cwd())

    def execute_source(source_code=NOTEBOOK_CELL):
        namespace = {"__name__": "__main__"}
        exec(source_code, namespace)
        return namespace

    yield execute_source
    sys.modules.pop("user_helper", None)


def broadcast_score(episodes):
    return episodes.scores[:, None].repeat(episodes.settings.rovers, axis=1)


def compute_digest(function):
    return FunctionValidator().parse_value(function).digest


def test_any_edit_changes_the_hash(execute_cell):
    edits = [("2.0", "2.5"), ("x * W", "x + W"), ("n 3", "n 4"), ("=4", "=5"), ("(5)", "(6)")]
    variants = [
        NOTEBOOK_CELL,
        NOTEBOOK_CELL.replace("(6)", "(7)"),
        *(NOTEBOOK_CELL.replace(*edit) for edit in edits),
    ]
    digests = {compute_digest(execute_cell(variant)["f"]) for variant in variants}
    sys.modules["user_helper"].N = 8
    digests.add(compute_digest(execute_cell()["f"]))
    assert len(digests) == len(variants) + 1


def test_a_new_process_gives_the_same_hash_and_a_copy_uses_the_current_globals(execute_cell):
    namespace = execute_cell()
    assert namespace["f"](1.0) == 31
    code = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from {Path(__file__).stem} import compute_digest
namespace = dict(__name__="__main__")
exec({NOTEBOOK_CELL!r}, namespace)
print(compute_digest(namespace["f"]))
"""
    environment = os.environ | {"PYTHONHASHSEED": "5"}
    stdout = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert stdout.strip() == compute_digest(namespace["f"])
    namespace["WEIGHTS"][1] = 4
    method = namespace["Scaled"].__call__
    assert LoadedFunction(FunctionValidator().parse_value(namespace["f"]))(1.0) == 41
    assert namespace["Scaled"].__call__ is method


def test_an_unpicklable_function_is_callable_but_has_a_unique_identity():
    lock = threading.Lock()

    def use_lock(x):
        return lock and 7

    assert FunctionValidator().parse_value(use_lock) != FunctionValidator().parse_value(use_lock)
    assert LoadedFunction(FunctionValidator().parse_value(use_lock))(0) == 7


def test_an_edit_to_a_module_that_a_function_imports_gives_a_new_trace(execute_cell):
    code = "def f(e):\n    import user_helper\n    return user_helper.N * e.paths[:, :, 1, 0]"

    def train_and_get_path():
        return mal_cli.train(reward=execute_cell(code)["f"], out="runs", **SMALL_SETTINGS).path

    original_path = train_and_get_path()
    assert train_and_get_path() == original_path
    sys.modules["user_helper"].N = -7
    assert train_and_get_path() != original_path


def test_callables_train_and_their_trace_loads_without_unpickling(monkeypatch):
    rewards = [
        "global",
        broadcast_score,
        lambda e: broadcast_score(e),
        lambda e: -broadcast_score(e),
    ]
    trace = mal_cli.train(reward=rewards, out="t.h5", **SMALL_SETTINGS)
    np.testing.assert_array_equal(trace["score"][0], trace["score"][1])
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", None)
        stored_rewards = mal_cli.load("t.h5").settings.reward
    assert stored_rewards == trace.settings.reward
    assert "repeat(" in stored_rewards[1].listings[0].text
    assert str(stored_rewards[1]) == "broadcast_score"
    assert len(set(map(str, stored_rewards))) == 4
    repeated_trace = mal_cli.train(reward=stored_rewards, **SMALL_SETTINGS)
    np.testing.assert_array_equal(repeated_trace["score"], trace["score"])


@pytest.mark.parametrize(
    "body, expected_message",
    [
        ("1 / 0", "line 4: ZeroDivisionError"),
        ("1", "line 3: f must return"),
        ("open('data.txt')", "line 4: FileNotFoundError"),
        ("calls.append(1) or e.paths[:, :, 0, 0] + len(calls)", "line 3: f gave two results"),
    ],
)
def test_errors_report_the_line_number_in_the_function(execute_cell, body, expected_message):
    function = execute_cell(f"calls = []\n\ndef f(e):\n    return {body}")["f"]
    with pytest.raises(ValueError, match=f"<string>, {expected_message}"):
        mal_cli.train(reward=function, **SMALL_SETTINGS)
