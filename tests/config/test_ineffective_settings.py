"""A setting either takes effect or is rejected."""

from pathlib import Path

import pytest

TRAIN_COMMAND = "rovers train --generations 3 --worlds 4"


@pytest.mark.parametrize(
    "command_line, expected_fragment",
    [
        ("popgame --alpha 0.1 --alpha 0.3", "mal sweep --vary alpha="),
        (f"{TRAIN_COMMAND} --poi-file pois.csv --poi-file pois.csv", "sweep"),
        (f"{TRAIN_COMMAND} --preset tuned --preset large", "sweep"),
        (f"{TRAIN_COMMAND} --out a --out b", "more than once"),
        ("sweep rovers --poi-file pois.csv --vary coupling=1,2,3", "pois.csv gives each POI"),
        (f"{TRAIN_COMMAND} --poi-file pois.csv --coupling 2", "pois.csv gives each POI"),
        (f"{TRAIN_COMMAND} --poi-file pois.csv --layout ring", "pois.csv places"),
        (f"{TRAIN_COMMAND} --reward global --learning-rate 0.5", "it is for --reward approx"),
        (f"{TRAIN_COMMAND} --reward global --counterfactual stay", "no effect"),
        (f"{TRAIN_COMMAND} --selection tournament --epsilon 0.5", "no effect"),
        (f"{TRAIN_COMMAND} --test-worlds 5", "--resample-worlds"),
        ("sweep rovers --vary test-worlds=16,5", "no effect at any point"),
        ("popgame --payoff share --offset 3", "linear"),
        ("popgame bound --runs 9", "--simulate"),
        ("popgame advantage --counts 1,2,3 --agents 9", "--counts"),
        ("popgame --drift 0 --min-capacity 3", "no capacity drifts"),
        (f"{TRAIN_COMMAND} --size 10000 --max-move 0.0001", "at least 0.1"),
        ("popgame --capacities 1e12,2e11,1e11 --drift 1e8 --offset 1e9", "--offset"),
        ("popgame --capacities 5,1e12 --drift 1e-5", "--drift"),
    ],
)
def test_setting_without_an_effect_is_rejected(command_line, expected_fragment, mal):
    Path("pois.csv").write_text("1,2,3,1\n4,5,6,1\n")
    mal(command_line).assert_refused(expected_fragment)
    assert not Path("runs").exists()


def test_config_is_case_insensitive_and_settings_of_an_overridden_method_are_dropped(mal):
    Path("a.toml").write_text(
        'Preset = "Tuned"\nreward = ["Global", "approx"]\nlearning-rate = 1\n'
    )
    settings = mal(f"{TRAIN_COMMAND} --config a.toml --reward global --json").json["settings"]
    assert (settings["selection"], settings["learning_rate"]) == ("truncation", 0.01)
