"""User parameters (`--param NAME=VALUE`) in settings, sweeps and comparisons."""

import json
from pathlib import Path

import pytest
from helpers import DATA_DIRECTORY

from mal_cli.config.setting_field import SettingCategory
from mal_cli.rovers.settings import RoverSettings

SMALL_RUN_OPTIONS = "--generations 2 --worlds 2 --population 2 --steps 3"
REWARD_SOURCE = """
def f(episodes):
    return episodes.paths[:, :, -1, 0] * episodes.params.get("my_W", 1)

def list_params(episodes):
    return list(episodes.params.values())
"""


@pytest.fixture(autouse=True)
def reward_file(working_directory):
    Path("r.py").write_text(REWARD_SOURCE)


def test_values_keep_their_types_and_options_override_by_name():
    Path("c.toml").write_text('reward = "r.py:list_params"\n[param]\na = 1\nt = "2"')
    settings = RoverSettings.from_options("c.toml", param=["a=2", "B_b=2.0", "c=true", "d=x=y"])
    expected = '{"B_b": 2.0, "a": 2, "c": true, "d": "x=y", "t": "2"}'
    assert json.dumps(settings.to_record()["param"]) == expected
    assert RoverSettings.from_json_values(json.loads(settings.to_json())) == settings
    assert (
        settings.replace_values(**{"param.a": 3}).compute_identity_hash()
        != settings.compute_identity_hash()
    )
    assert settings.get_category("param.a", *settings.methods) is SettingCategory.METHOD
    assert RoverSettings.from_options("c.toml", reward="global").param == ()


@pytest.mark.parametrize(
    "options, expected_message",
    [
        ("my_W=1 --param my_W=2", "twice"),
        ("my_W=inf", "finite"),
        ("my_W", "NAME=VALUE"),
    ],
)
def test_invalid_parameters_are_rejected(mal, options, expected_message):
    result = mal(f"sweep rovers --dry-run --vary seed=1 --reward r.py:f --param {options}")
    result.assert_refused(expected_message)


def test_a_parameter_read_through_a_computed_key_affects_the_results(mal):
    reward = DATA_DIRECTORY / "faults/functions.py:read_computed_key"
    command_line = f"rovers train --reward {reward} --generations 20 --worlds 1 --json --param"
    assert mal(command_line, "w0=2").json["runs"] != mal(command_line, "w0=-2").json["runs"]
    mal("rovers train --reward global --param w0=2").assert_refused("only a user-defined function")


def test_a_parameter_that_the_objective_ignores_has_the_method_category(mal):
    Path("t.py").write_text("def g(e):\n    return e.params.get('pay', 1) * e.paths[:, 0, -1, 0]\n")
    command_line = f"rovers train {SMALL_RUN_OPTIONS} --objective t.py:g"
    assert mal(f"{command_line} --reward global").exit_code == 0
    assert mal(f"{command_line} --reward r.py:f --param my_W=2").exit_code == 0
    assert mal(f"{command_line} --reward r.py:f --param pay=1").exit_code == 0
    groups = mal("compare runs --baseline global --json").json["groups"]
    reasons = {group["settings"]["param.pay"]: group.get("reason") for group in groups[1:]}
    assert reasons == {None: None, 1: "param.pay is 1, the baseline's none"}


def test_a_nested_vary_table_accepts_ranges(mal):
    Path("c.toml").write_text('reward = "r.py:f"\n[vary]\nparam.my_W = "lin:1:3:3"')
    points = mal("sweep rovers --config c.toml --dry-run --json").json["points"]
    assert [point["point"] for point in points] == [f"param.my_W={value}" for value in (1, 2, 3)]


def test_a_parameter_splits_only_the_groups_whose_runs_read_it(mal):
    sweep_command = f"sweep rovers {SMALL_RUN_OPTIONS} --json --vary reward="
    assert len(mal(f"{sweep_command}global,r.py:f --vary param.my_W=-1,2").json["traces"]) == 3
    assert mal(f"{sweep_command}r.py:f").exit_code == 0
    groups = mal("compare runs --json --baseline param.my_W=2").json["groups"]
    assert [group["settings"]["param.my_W"] for group in groups] == ["", -1, 2, None]
    assert groups[1]["mean"] != groups[2]["mean"] == groups[3]["mean"]
    assert groups[2]["verdict"] == "baseline"
    groups = mal("compare runs --json --where param.my_W=none").json["groups"]
    assert [group["settings"]["reward"] for group in groups] == ["global", "r.py:f"]
    for command in "show", "compare", "compare --format csv", "export":
        stdout = mal(f"{command} runs").stdout
        assert "param.my_W" in stdout and "none" in stdout
    assert mal("plot runs --x param.my_W --y reward --out p.png").exit_code == 0


def test_a_user_defined_reward_may_read_any_built_in_parameter(mal):
    Path("r.py").write_text(
        "def f(e):\n    rate = getattr(e.settings, 'learning' + '_rate')\n"
        "    return (rate - 1) * e.paths[:, :, 1, 0]\n"
    )
    command_line = "rovers train --reward r.py:f --generations 9 --worlds 1 --json --learning-rate"
    assert mal(command_line, 2).json["runs"] != mal(command_line, 0).json["runs"]
