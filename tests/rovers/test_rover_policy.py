"""The rovers' policies: network options, NumPy export, shared policies and scripted baselines."""

import runpy

import numpy as np
import pytest
import reference
from helpers import ROOT_DIRECTORY, assert_same_numbers
from rover_episodes import get_sensors, start_training

import mal_cli
from mal_cli.rovers.settings import RoverSettings
from mal_kernels.runtime.lanes import from_lanes

pytestmark = pytest.mark.usefixtures("unspecialised")


@pytest.mark.parametrize(
    "options",
    [
        dict(hidden="7,3,5"),
        dict(inputs="scaled", empty_sector=-1, sectors=3),
        dict(memory=True, activation="relu", max_move=0.5, shared_policy=True),
        dict(mirrors=True, memory=True, sectors=6, hidden=[4, 4]),
        dict(preset="general", test_worlds=1),
    ],
)
def test_actions_match_the_reference_and_the_numpy_export(options):
    base_options = dict(population=9, steps=6, first_weights=0.4, generations=2, worlds=1)
    settings = RoverSettings.from_options(reward="uncrowded", **base_options, **options)
    iteration = start_training(settings).iteration
    iteration.play.run()
    sensors = get_sensors(iteration.environment)[-1]
    unit_actions = iteration.environment.get_actions()[-1].astype(float) / settings.max_move
    policies = from_lanes(iteration.weights, settings.team_count)[-1].astype(float)
    assert len(policies) == (1 if settings.shared_policy else 3)

    namespace = {"np": np}
    exec(settings.build_policy().generate_numpy_source(settings.spec), namespace)
    exported_policy = namespace["policy"]
    for rover in range(settings.rovers):
        weights = policies[0 if settings.shared_policy else rover]
        previous_action = np.zeros(2)
        for observation, action in zip(sensors[rover, :-1], unit_actions[rover], strict=True):
            reference_action = reference.compute_policy_action(
                settings, weights, observation, previous_action
            )
            np.testing.assert_allclose(action, reference_action, atol=1e-4)
            exported_action = exported_policy(weights, observation.ravel(), previous_action)
            np.testing.assert_allclose(action, exported_action, atol=1e-4)
            previous_action = action


@pytest.mark.parametrize("optimiser", ["coevolution", "es"])
def test_shared_policy_can_be_resumed_and_replayed_with_more_rovers(optimiser, monkeypatch):
    options = dict(
        preset="general",
        optimiser=optimiser,
        reward=["approx-std", "critic"],
        generations=20,
        worlds=1,
    )
    trace = mal_cli.train(**options)
    assert (trace["champion"] == trace["champion"][:, :, :1]).all()
    replayed_scores = [run["score"] for run in mal_cli.replay(trace)["runs"]]
    assert replayed_scores == trace["score"][:, 0, -1].tolist()
    assert mal_cli.replay(trace, rovers=7)["paths"].shape[2] == 7
    monkeypatch.setattr("mal_cli.learning.training.MAX_LOG_LENGTH", 3)
    assert_same_numbers(trace, mal_cli.train(checkpoint_every=0, **options))


def test_general_preset_outperforms_tuned_preset_on_held_out_worlds():
    options = dict(reward="difference", generations=400, worlds=3)
    general_trace = mal_cli.train(preset="general", **options)
    tuned_trace = mal_cli.train(preset="tuned", resample_worlds=True, **options)
    assert general_trace["fraction"][0, :, -1].min() > tuned_trace["fraction"][0, :, -1].max()


def test_example_baselines_score_between_stationary_rovers_and_the_ceiling():
    example = runpy.run_path(str(ROOT_DIRECTORY / "examples/baselines.py"))

    def make_stationary_policy(env):
        return lambda sensors: np.zeros((3, 2))

    stationary_score, heuristic_score, planner_score = (
        example["scores"](baseline, 8).sum()
        for baseline in (make_stationary_policy, example["by_hand"], example["planner"])
    )
    ceiling = mal_cli.train(generations=1, worlds=8)["ceiling"].sum()
    assert 5 * stationary_score < heuristic_score < planner_score <= ceiling


def test_sweep_accepts_several_hidden_layers_as_one_value(mal):
    report = mal("sweep rovers --vary hidden=20/20,4 --generations 1 --worlds 2 --json").json
    assert [group["settings"]["hidden"] for group in report["comparison"]["groups"]] == [4, "20/20"]


def test_mirrors_require_an_even_sector_count(mal):
    mal("rovers train --mirrors --sectors 3").assert_refused("even")
