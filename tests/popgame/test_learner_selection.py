"""Selecting a learner: its name, its results version, and the settings that it accepts."""

import pytest

import mal_cli
from mal_cli.errors import InputError
from mal_cli.popgame.learners.epsilon_greedy import EpsilonGreedy
from mal_cli.popgame.settings import GameSettings


def test_specifying_the_default_learner_gives_the_same_trace(mal):
    command = "popgame --steps 100 --runs 2 --json"
    assert mal(command + " --learner epsilon-greedy").json["trace"] == mal(command).json["trace"]
    mal(command + " --learner greedy").assert_refused("--learner", "epsilon-greedy")


def test_a_new_learner_version_changes_the_identity_hash(monkeypatch):
    original_hash = GameSettings.from_options().compute_identity_hash()
    monkeypatch.setattr(EpsilonGreedy, "version", 2)
    assert GameSettings.from_options().compute_identity_hash() != original_hash


@pytest.mark.parametrize(
    "learner_name, setting_name",
    [("trial", "alpha"), ("vdbe", "epsilon"), ("clean", "temperature")],
)
def test_a_setting_that_the_learner_does_not_use_is_rejected(learner_name, setting_name):
    with pytest.raises(InputError, match=setting_name):
        mal_cli.play(learner=learner_name, **{setting_name: 0.5})
