"""The command line under unusual environment variables, terminals, shells and file names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import MAL_COMMAND, start_command, wait_for_command

import mal_cli


@pytest.mark.slow
def test_disabling_numbas_jit_gives_a_one_line_error():
    environment = os.environ | dict(NUMBA_DISABLE_JIT="1")
    for command_line in "popgame", "rovers train":
        result = wait_for_command(start_command(command_line, env=environment))
        result.assert_refused("NUMBA_DISABLE_JIT")


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["module://matplotlib_inline.backend_inline", "nonsense"])
def test_plot_ignores_the_matplotlib_backend(backend):
    mal_cli.play(steps=9, runs=2, out="t.h5")
    environment = os.environ | dict(MPLBACKEND=backend)
    result = wait_for_command(start_command("plot t.h5 --out a.png", env=environment))
    assert result.exit_code == 0 and Path("a.png").exists(), result.stderr


def test_command_summaries_are_not_truncated_in_a_narrow_terminal(mal, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    assert "pays best (eqs. 2 to 5)." in " ".join(mal("popgame --help").stdout.split())
    assert "with the settings as columns." in " ".join(mal("--help").stdout.split())


@pytest.mark.parametrize(
    "partial_command, expected_completion",
    [
        ("rovers tr", "plain,train"),
        ("popgame --capa", "plain,--capacities"),
        ("show ru", "file,ru"),
    ],
)
def test_bash_completes_commands_options_and_files(partial_command, expected_completion):
    environment = os.environ | dict(
        _MAL_COMPLETE="bash_complete", COMP_WORDS=f"mal {partial_command}", COMP_CWORD="2"
    )
    result = wait_for_command(start_command("", env=environment))
    assert result.stdout.split() == [expected_completion]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")
def test_file_names_need_not_be_utf_8():
    name = os.fsdecode(b"caf\xe9")
    Path(f"{name}.csv").write_text("3,4,5\n")
    Path(f"{name}.toml").write_text("generations = 2\nworlds = 2\n")
    Path(f"{name}.py").write_text("def f(episodes):\n    return episodes.paths[:, :, 1, 0]\n")
    train_template = "rovers train --config @.toml --poi-file @.csv --reward @.py:f --out @/@.h5"
    for template in train_template, "show @/@.h5":
        arguments = template.replace("@", name).split()
        result = subprocess.run([*MAL_COMMAND, *arguments], capture_output=True)
        assert result.returncode == 0 and b".py:f" in result.stdout, result.stderr
    assert mal_cli.load(f"{name}/{name}.h5").settings.reward[0].path == f"{name}.py"
