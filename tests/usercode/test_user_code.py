"""User-defined functions in files: the determinism check, stored modules and error locations."""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from helpers import assert_same_numbers

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.rovers.engine import RoverEngine
from mal_cli.rovers.settings import RoverSettings

TRAIN_COMMAND = "rovers train --reward my/r.py:f --generations 150 --worlds 2 --jobs 1 --out runs"


def write_files(contents_by_path):
    for name, text in contents_by_path.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_reward(preamble, factor):
    """Write my/r.py: the code `preamble`, then a reward of the final x times `factor`."""
    body = f"def f(e, memo=[]):\n    return e.paths[:, :, -1, 0].astype(float) * ({factor})\n"
    write_files({"my/r.py": f"import numpy as np, random, time, functools\n{preamble}\n{body}"})


@pytest.mark.parametrize(
    "preamble, factor",
    [
        ("history = []", "history.append(e.scores) or np.mean(history)"),
        ("", "memo.append(1) or len(memo)"),
        ("", "memo.append(1) or (1 if len(memo) < 295 else -1)"),
        ("", "vars(f).setdefault('first', e.scores.mean())"),
        ("", "vars(f).setdefault('pois', e.pois).sum()"),
        ("cache = {}", "cache.update({e.generation: 2}) or cache.get(e.generation - 1, 1)"),
        ("import counter", "next(counter.calls)"),
        ("rng = np.random.default_rng(0)", "rng.random()"),
        ("W = np.random.default_rng().random()", "W"),
        ("", "np.random.rand()"),
        ("", "np.random.rand() if e.generation == 20 else 1"),
        ("", "random.random() if e.generation == 20 else 1"),
        ("", "time.time()"),
    ],
)
def test_a_nondeterministic_reward_is_rejected(preamble, factor, mal):
    write_files({"my/counter.py": "import itertools\ncalls = itertools.count()\n"})
    write_reward(preamble, factor)
    mal(TRAIN_COMMAND).assert_refused("my/r.py, line", "would not repeat")
    assert not any(mal_cli.load(path).complete for path in Path().glob("runs/*.h5"))


@pytest.mark.parametrize(
    "preamble, factor",
    [
        ("two = functools.lru_cache(lambda n: 2)", "two(e.generation)"),
        ("", "vars(f).setdefault('two', 2)"),
        ("import numba\ntwo = numba.njit(lambda: 2)", "two()"),
        ("import dataclasses\n@dataclasses.dataclass\nclass C:\n    x: 'int' = 2", "C().x"),
    ],
)
def test_a_deterministic_cache_does_not_change_the_results(preamble, factor, mal):
    write_reward("", "2")
    expected = mal_cli.load(mal(TRAIN_COMMAND + " --json").json["trace"])
    write_reward(preamble, factor)
    assert_same_numbers(expected, mal_cli.load(mal(TRAIN_COMMAND + " --json").json["trace"]))


@pytest.mark.parametrize(
    "preamble, factor, file",
    [
        ("import helper", "helper.SIGN", "my/helper.py"),
        ("from . import helper", "helper.SIGN", "my/helper.py"),
        ("def sign():\n    from pkg import SIGN\n    return SIGN", "sign()", "my/pkg/part.py"),
        ("import namespace.deep.part", "namespace.deep.part.SIGN", "my/namespace/deep/part.py"),
        ("import importlib", "importlib.import_module('helper').SIGN", "my/helper.py"),
        (
            "import helper, numba\n@numba.njit(cache=True)\ndef sign():\n    return helper.SIGN",
            "sign()",
            "my/helper.py",
        ),
        ("from pkg import *", "SIGN", "my/pkg/part.py"),
        ("import external", "external.SIGN", "lib/external.py"),
    ],
)
def test_user_modules_are_hashed_and_executed_from_the_stored_text(
    preamble, factor, file, monkeypatch
):
    monkeypatch.syspath_prepend(Path("lib").absolute())
    write_reward(preamble, factor)
    stored_json = []
    for sign in 1, -1:
        write_files({file: f"SIGN = {sign}\n", "my/pkg/__init__.py": "from .part import SIGN\n"})
        stored_json.append(RoverSettings.from_options(reward="my/r.py:f", generations=60).to_json())
    for directory in "my", "lib":
        shutil.rmtree(directory, ignore_errors=True)
    east, west = map(RoverSettings.from_json_values, map(json.loads, stored_json))
    assert east.compute_identity_hash() != west.compute_identity_hash()

    def compute_mean_final_x(settings):
        engine = RoverEngine(settings)
        (method,) = settings.reward
        state = engine.start_run(method, 0)
        engine.advance_run(method, 0, state, Deadline())
        return state["path"][0, :, -1, 0].mean()

    assert compute_mean_final_x(east) > east.size / 2 > compute_mean_final_x(west)


def test_a_file_that_imports_only_libraries_is_hashed_by_its_text_alone():
    write_reward("import scipy.special, mal_cli", "1")
    settings = RoverSettings.from_options(reward="my/r.py:f")
    text = Path("my/r.py").read_text()
    assert settings.reward[0].digest == hashlib.sha256(f"f\n{text}".encode()).hexdigest()
    assert json.loads(settings.to_json())["reward"] == [
        dict(path="my/r.py", text=text, function="f")
    ]


@pytest.mark.parametrize(
    "preamble, factor, expected_message",
    [
        ("import broken", "broken.g()", "broken.py, line 2: ZeroDivisionError"),
        ("import malformed", "1", "malformed.py, line 2: SyntaxError"),
        ("", "float(open('absent.txt').read())", "r.py, line 4: FileNotFoundError"),
    ],
)
def test_an_error_names_the_innermost_file_and_line(preamble, factor, expected_message, mal):
    write_files({"my/broken.py": "def g():\n    return 1 / 0\n", "my/malformed.py": "\ndef g(:\n"})
    write_reward(preamble, factor)
    mal(TRAIN_COMMAND).assert_refused(expected_message)


@pytest.mark.parametrize(
    "preamble, factor",
    [
        ("W = np.loadtxt('w.txt')", "W"),
        ("", "np.load('w.npy')"),
        ("", "open('log.txt', 'a+').write('ab')"),
        ("import sys; sys.path.append('lib'); import late_module", "late_module.W"),
        ("import importlib", "importlib.import_module('comp' + 'uted').W"),
        ("import pkg, importlib.resources as r; W = (r.files(pkg) / 'w').read_text()", "int(W)"),
        ("import pathlib", "int((pathlib.Path(__file__).parent / 'pkg/w').read_text())"),
        ("import pickle, pkg", "pickle.loads(b'cpkg\\nW\\n.')"),
    ],
)
def test_file_access_and_dynamic_imports_give_the_same_results_as_a_constant(
    preamble, factor, mal, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.save("w.npy", 2)
    write_files({"w.txt": "2", "my/pkg/w": "2", "my/pkg/__init__.py": "W = 2\n"})
    write_files({"lib/late_module.py": "W = 2\n", "my/computed.py": "W = 2\n"})
    command_line = TRAIN_COMMAND.replace("150", "20") + " --json"
    write_reward("", "2")
    expected = mal_cli.load(mal(command_line).json["trace"])
    write_reward(preamble, factor)
    assert_same_numbers(expected, mal_cli.load(mal(command_line).json["trace"]))
    sys.modules.pop("pkg", None)


@pytest.mark.parametrize(
    "preamble, deferred_import", [("import helper", ""), ("", "import helper")]
)
def test_modules_with_the_same_name_are_isolated_from_each_other_and_the_caller(
    preamble, deferred_import, monkeypatch
):
    monkeypatch.setitem(sys.modules, "helper", caller_module := ModuleType("helper"))
    body = f"{preamble}\ndef f(e):\n    {deferred_import}\n"
    body += "    return helper.SIGN * e.paths[:, :, -1, 0]\n"
    for name, sign in ("east", 1), ("west", -1):
        write_files({f"{name}/r.py": f"# {name}\n{body}", f"{name}/helper.py": f"SIGN = {sign}\n"})
    trace = mal_cli.train(reward=["east/r.py:f", "west/r.py:f"], generations=60, worlds=2, jobs=2)
    east, west = trace["path"][..., -1, 0].mean((1, 2, 3))
    assert east > 10 and west < 5 and sys.modules["helper"] is caller_module
