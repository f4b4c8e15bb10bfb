"""No output overwrites an input, or another output of the same command."""

from pathlib import Path

import pytest

TRAIN_COMMAND = "rovers train --generations 2 --worlds 2"
TUNE_COMMAND = "tune popgame --steps 20 --runs 2 --trials 2 --out tuned --quiet"


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def input_files(mal):
    Path("pois.csv").write_text("x,y,value\n2,3,1\n9,5,2\n")
    Path("starts.csv").write_text("x,y\n1,1\n")
    Path("c.toml").write_text("population = 3\n")
    Path("link.csv").symlink_to("pois.csv")
    assert mal(f"{TRAIN_COMMAND} --poi-file pois.csv --out t.h5").exit_code == 0


@pytest.mark.parametrize(
    "command_line",
    [
        "rovers replay t.h5 --pois-out pois.csv",
        "rovers replay t.h5 --out new.csv --pois-out ./link.csv",
        "rovers replay t.h5 --rover-file starts.csv --out starts.csv",
        "export t.h5 --out pois.csv",
        "compare t.h5 --out pois.csv",
        f"{TRAIN_COMMAND} --poi-file pois.csv --out pois.csv --force",
        f"{TRAIN_COMMAND} --config c.toml --out c.toml --force",
        f"{TRAIN_COMMAND} --from t.h5 --out t.h5 --force",
    ],
)
def test_an_input_is_never_overwritten(command_line, input_files, mal):
    original_files = read_files()
    mal(command_line).assert_refused("is an input")
    assert read_files() == original_files


def test_a_traces_source_file_is_protected_after_an_edit_and_from_another_directory(
    input_files, mal, monkeypatch
):
    Path("subdirectory").mkdir()
    monkeypatch.chdir("subdirectory")
    mal("rovers replay ../t.h5 --pois-out ../pois.csv").assert_refused("is an input")
    monkeypatch.chdir("..")
    Path("pois.csv").write_text("x,y,value\n2,3,7\n")
    mal("rovers replay t.h5 --pois-out pois.csv").assert_refused("is an input")


def test_outputs_must_be_distinct_and_may_overwrite_previous_outputs(input_files, mal):
    mal("rovers replay t.h5 --out a.csv --pois-out ./a.csv").assert_refused("two outputs")
    for _ in range(2):
        assert mal("rovers replay t.h5 --out a.csv --pois-out b.csv").exit_code == 0


def test_plot_does_not_overwrite_its_trace(input_files, mal):
    Path("t.h5").rename("t.png")
    mal("plot t.png --out t.png").assert_refused("is an input")


@pytest.mark.slow
def test_tune_does_not_overwrite_its_config(mal):
    assert mal(TUNE_COMMAND).exit_code == 0
    mal(f"{TUNE_COMMAND} --config tuned/epsilon-greedy.toml --force").assert_refused("is an input")
