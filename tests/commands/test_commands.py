"""The command line: option precedence, invalid input, output and start-up imports."""

import subprocess
import sys
from pathlib import Path

import pytest

TRAIN_COMMAND = "rovers train --generations 3 --worlds 2"
GAME_COMMAND = "popgame --steps 100 --runs 3"


@pytest.mark.parametrize(
    "command_line, expected_fragment",
    [
        ("rovers train --size 0", "--size"),
        ("rovers train --rovers 0", "--rovers"),
        ("rovers train --steps 2.5", "--steps"),
        ("rovers train --mutation-scale nan", "--mutation-scale"),
        ("rovers train --max-move inf", "--max-move"),
        ("rovers train --reward diference", "did you mean difference?"),
        ("rovers train --reward mine.py", "mine.py:function"),
        ("rovers train --preset nope", "preset"),
        ("rovers train --generatoins 3", "--generations"),
        ("rovers train --jobs 0", "--jobs"),
        ("rovers train --checkpoint-every nan --out a.h5", "--checkpoint-every"),
        ("rovers train --poi-file absent.csv", "absent.csv"),
        ("rovers train --config absent.toml", "absent.toml"),
        ("rovers train --out /dev/null/runs", "can't write"),
        ("rovers train --coupling 4", "3 rovers"),
        ("rovers train --poi-score binary", "--radius"),
        ("rovers train --reward local --coupling 2", "local"),
        ("rovers train --generations 100000000 --worlds 100000", "GiB"),
        ("rovers train --rovers 10000 --population 10000 --steps 10000", "GiB"),
        ("popgame --epsilon 1.5", "--epsilon"),
        ("popgame --alpha -0.1", "--alpha"),
        ("popgame --capacities 5,0", "--capacities"),
        ("popgame --capacities 5", "two choices"),
        ("popgame --drift 1,2", "--drift"),
        ("popgame --capacities 5,0.5", "--min-capacity"),
        ("popgame --steps 50 --burn-in 50", "--burn-in"),
        ("popgame --agents 1000000000 --capacities " + ",".join(["5"] * 900), "GiB"),
        ("popgame --epsilon 0.1 bound", "after `bound`"),
        ("popgame bound --plot bound.txt", ".png"),
        ("popgame advantage --counts 1,2", "--counts"),
        ("show absent.h5", "absent.h5"),
        ("compare .", "no traces"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_no_file(
    command_line, expected_fragment, mal
):
    mal(command_line).assert_refused(expected_fragment)
    assert not [path for path in Path().rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "config_text, expected_fragment",
    [
        ("generatons = 3", "did you mean generations?"),
        ("size = 'wide'", "run.toml: size"),
        ("rovers = true", "run.toml: rovers"),
        ("reward = []", "run.toml: reward"),
        ("steps = [1]", "run.toml: steps"),
        ("max-move = 1\nmax_move = 2", "twice"),
        ("size = ", "line 1"),
    ],
)
def test_invalid_config_error_names_the_cause(config_text, expected_fragment, mal):
    Path("run.toml").write_text(config_text + "\n")
    mal("rovers train --config run.toml").assert_refused(expected_fragment)


def test_options_override_the_config_which_overrides_the_preset(mal):
    Path("study").mkdir()
    Path("study/pois.csv").write_text("1,2,3\n")
    config = '\ufeffpreset = "coupled"\r\nsize = 9\r\nradius = 5\r\npoi-file = "pois.csv"\r\n'
    Path("study/run.toml").write_text(config, encoding="utf-8")
    settings = mal(f"{TRAIN_COMMAND} --config study/run.toml --radius none --json").json["settings"]
    assert [settings[name] for name in ("coupling", "size", "radius", "pois")] == [3, 9, None, 1]


@pytest.mark.parametrize(
    "command_line, expected_keys",
    [
        (
            f"{TRAIN_COMMAND} --reward global --reward approx",
            {"reward", "world", "score", "ceiling", "fraction"},
        ),
        (
            f"{GAME_COMMAND} --epsilon 0.01 --epsilon 0.9",
            {"epsilon", "run", "greedy_error", "played_error"},
        ),
    ],
)
def test_show_repeats_the_summary_of_the_original_command(command_line, expected_keys, mal):
    report = mal(command_line + " --json").json
    assert (
        all(expected_keys <= run.keys() for run in report["runs"]) and len(report["summary"]) == 2
    )
    assert mal("show --json", report["trace"]).json == report
    second_result = mal(command_line)
    show_output = mal("show", report["trace"]).stdout
    assert "finished already" in second_result.stderr
    assert second_result.stdout in show_output and "seed" in show_output
    assert mal(command_line + " --quiet").stderr == ""


def test_the_summary_marks_the_best_epsilon(mal):
    lines = mal("popgame --epsilon 0.1 --epsilon 0.01 --epsilon 0").stdout.splitlines()
    assert [line.split()[0] for line in lines if "best" in line] == ["0.01"]


def test_user_text_is_not_parsed_as_rich_markup(mal):
    assert "[bold]x[/red].h5" in mal(f"{GAME_COMMAND} --out [bold]x[/red].h5").stdout


def test_help_does_not_import_numpy_numba_rich_or_h5py():
    code = (
        "import sys; from mal_cli.commands.main import main; main(['rovers', 'train', '--help']);"
        "sys.exit(bool({'numpy', 'numba', 'rich', 'h5py'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0 and "--mutation-rate" in process.stdout


def test_alternative_spelling_is_accepted_and_synonyms_are_suggested(mal):
    Path("c.toml").write_text('optimizer = "es"\n')
    command_line = "rovers train --generations 1 --worlds 1 --json"
    for options in "--optimizer es", "--config c.toml":
        assert mal(f"{command_line} {options}").json["settings"]["optimiser"] == "es"
    mal(f"{command_line} --runs 3").assert_refused("did you mean --worlds?")
    mal("popgame --worlds 3").assert_refused("did you mean --runs?")
    mal("sweep rovers --vary runs=1,2").assert_refused("did you mean worlds?")


def test_preset_burn_in_scales_with_the_step_count(mal):
    for options, expected in ("", 45), ("--burn-in 7", 7), ("--burn-in 20%", 10):
        report = mal(f"popgame --preset bar --steps 50 --runs 2 --json {options}").json
        assert report["settings"]["burn_in"] == expected
    assert mal("sweep popgame --preset bar --runs 2 --vary steps=50,75 --out grid").exit_code == 0
    assert mal("compare grid --baseline steps=50 --json").json["groups"][1]["verdict"]
