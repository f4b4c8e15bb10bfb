"""User-defined objectives in training, replays, scoring and environments."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli
from mal_cli.envs import RoverEnvironment
from mal_cli.learning.allocation import DEFAULT_ALLOCATOR
from mal_cli.rovers.rewards import REWARDS
from mal_cli.rovers.scoring import RoverScorer
from mal_cli.rovers.settings import RoverSettings
from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import from_lanes
from mal_kernels.runtime.stages import Loop

TASKS_FILE = DATA_DIRECTORY / "tasks.py"
FUNCTIONS_FILE = DATA_DIRECTORY / "faults/functions.py"
EQ_4_OBJECTIVE = f"{TASKS_FILE}:eq_4"
SHORT_RUN_OPTIONS = "--generations 5 --worlds 2"


def compute_credit(settings, world, paths, reward_name):
    """Return [rover]: an exact reward's fitness for one team's `paths`, [rover, step + 1, 2]."""
    scorer = RoverScorer.from_paths(settings, world, paths[None])
    reward = REWARDS.get_method_class(reward_name).from_settings(settings)
    fitness = DEFAULT_ALLOCATOR.allocate_lanes(1, len(paths))
    Loop(scorer.bind_score(), *reward.bind_fitness(scorer, fitness)).run()
    return from_lanes(fitness, 1)[0]


@pytest.mark.parametrize("case", json.loads((DATA_DIRECTORY / "credit.json").read_text()))
def test_eq_4_as_an_objective_gives_the_reference_credit(case, unspecialised):
    rules = {name: value for name, value in case["rules"].items() if name != "steps"}
    pois, paths = np.array(case["pois"]), np.array(case["paths"])
    world = World(pois[:, :3].astype(np.float32), pois[:, 3].astype(int), np.zeros((len(paths), 4)))
    built_in_settings = RoverSettings.from_values_unchecked(RoverSettings.parse_values(rules))
    objective_settings = built_in_settings.replace_values(
        **RoverSettings.parse_values({"objective": EQ_4_OBJECTIVE})
    )
    local_credit = compute_credit(built_in_settings, world, paths, "local")
    expected_credits = case["expected"] | {"local": local_credit}
    tolerances = dict(rtol=1e-5, atol=1e-4 * expected_credits["global"])

    score_report = mal_cli.score(pois, paths, objective=EQ_4_OBJECTIVE, **rules)
    for reward_name, expected in expected_credits.items():
        credit = compute_credit(objective_settings, world, paths, reward_name)
        np.testing.assert_allclose(credit, expected, **tolerances)
        if reward_name != "local":  # mal_cli.score does not report the local reward
            np.testing.assert_allclose(score_report[reward_name], expected, **tolerances)


def test_eq_4_as_an_objective_trains_like_the_built_in_objective():
    options = dict(reward="global", preset="tuned", generations=60, worlds=4)
    actual = mal_cli.train(objective=EQ_4_OBJECTIVE, **options)["score"]
    expected = mal_cli.train(**options)["score"]
    np.testing.assert_allclose(actual[..., :3], expected[..., :3], rtol=1e-5)
    assert actual[..., -1].mean() == pytest.approx(expected[..., -1].mean(), rel=0.1)


@pytest.mark.slow
def test_objective_replaces_g_for_every_reward_and_command(mal):
    Path("t.py").write_text("def west(e):\n    return -e.paths[:, :, -1, 0].sum(1) - 1\n")
    reward_options = " ".join(f"--reward {name}" for name in REWARDS.method_classes)
    command = (
        f"rovers train --objective t.py:west {reward_options} --generations 40 --worlds 2 "
        "--out a.h5"
    )
    report = mal(command, "--json").json
    trace = mal_cli.load("a.h5")
    final_x = trace["path"][:, :, 0, :, -1, 0]
    np.testing.assert_allclose(trace["score"][..., -1], -final_x.sum(-1) - 1, rtol=1e-6)
    assert trace["score"][:4, :, -1].min() > -1.5
    assert "fraction" not in report["runs"][0]
    assert "fraction" not in mal(command).stdout
    assert mal_cli.compare(trace)["metric"] == "score"
    replay_report = mal("rovers replay a.h5 --new-worlds 2 --objective t.py:west --json").json
    assert replay_report["summary"][0]["score"]["mean"] < 0
    assert mal("plot a.h5 --out a.png").exit_code == 0
    assert mal("export a.h5").exit_code == 0
    mal("compare a.h5 --metric fraction").assert_refused("fraction")

    env = RoverEnvironment("difference", objective="t.py:west", steps=2)
    env.reset()
    first_rewards, last_rewards = (env.step(dict.fromkeys(env.agents, (1, 0)))[1] for _ in range(2))
    assert not any(first_rewards.values())
    assert list(last_rewards.values()) == pytest.approx(-env.path[:, -1, 0])


def test_replay_executes_a_stored_objective_only_with_run_stored_code(mal):
    Path("t.py").write_text(
        "def f(e):\n    open('executed', 'w').close()\n    return e.paths[:, 0, -1, 0]\n"
    )
    marker_file = Path("executed")
    command = f"rovers train --objective t.py:f {SHORT_RUN_OPTIONS} --out a.h5 --json"
    trained_runs = mal(command).json["runs"]
    marker_file.unlink()
    mal("rerun a.h5").assert_refused("t.py:f", "--run-stored-code")
    assert mal("rovers replay a.h5 --out a.gif").exit_code == 0
    replayed_runs = mal("rovers replay a.h5 --json").json["runs"]
    assert [run["score"] for run in replayed_runs] == [run["score"] for run in trained_runs]
    for override in "--new-worlds 2", "--steps 3", "--param w=1":
        mal(f"rovers replay a.h5 {override}").assert_refused("--run-stored-code")
    assert not marker_file.exists()
    assert mal("rovers replay a.h5 --new-worlds 2 --run-stored-code").exit_code == 0
    assert marker_file.exists()


@pytest.mark.parametrize("counterfactual", ["remove", "stay"])
def test_counterfactuals_preserve_each_rovers_columns_and_actions(counterfactual):
    Path("r.csv").write_text("x,y,cost\n1,1,2\n1,1,3\n9,9,5\n")
    trace = mal_cli.train(
        objective=f"{TASKS_FILE}:fuel",
        reward=["difference", f"{TASKS_FILE}:by_score", f"{TASKS_FILE}:own_fuel"],
        counterfactual=counterfactual,
        rover_file="r.csv",
        generations=4,
        worlds=1,
    )
    assert (trace["champion"] == trace["champion"][0]).all()
    assert (trace["score"] < 0).all()


@pytest.mark.parametrize(
    "expression, options, expected_message",
    [
        ("1 / 0", "", "t.py, line 3: ZeroDivisionError"),
        ("e.paths[:, :, 0, 0]", "", "t.py, line 2: f must return numbers of shape (team, step)"),
        ("e.paths[:, 0, 0, 0] * np.nan", "", "t.py, line 2: f returned a G that is not finite"),
        ("e.scores", "", "t.py, line 3: AttributeError: episodes has no scores"),
        ("np.random.rand(len(e.paths))", "", "would not repeat"),
        ("e.paths[:, 0, -1, 0] - e.paths[:, 0, -1, 0].mean()", "", "other teams in its batch"),
        ("e.paths[:, 0, -1, 0] + np.arange(len(e.paths))", "", "other teams in its batch"),
        ("e.paths[:, 0, -1, 0] / len(e.paths)", "--resample-worlds", "other teams in its batch"),
        ("e.paths[:, 0, -1, 0] + (len(e.paths) == 50)", "", "other teams in its batch"),
        ("e.paths[:, 0, -1, 0].astype(float) + 1e12", "", "subtract the constant part"),
        ("e.paths[:, 0, -1, 0].astype(float) * 1e-60", "", "rescale it"),
    ],
)
def test_invalid_objective_is_rejected_with_a_one_line_error(
    expression, options, expected_message, mal
):
    Path("t.py").write_text(f"import numpy as np\ndef f(e):\n    return {expression}\n")
    result = mal(f"rovers train --objective t.py:f --reward global {SHORT_RUN_OPTIONS} {options}")
    result.assert_refused(expected_message)


def test_parameters_of_a_callable_objective_are_task_settings():
    def score_final_x(episodes):
        return episodes.params["scale"] * episodes.paths[:, 0, -1, 0]

    options = dict(objective=score_final_x, generations=2, worlds=2)
    unscaled = mal_cli.train(reward="global", param={"scale": 1}, **options)
    doubled = mal_cli.train(reward="difference", param={"scale": 2}, **options)
    final_x = doubled["path"][0, :, 0, 0, -1, 0]
    np.testing.assert_array_equal(doubled["score"][0, :, -1], 2 * final_x)
    comparison = mal_cli.compare(unscaled, doubled, baseline="global")
    assert "param.scale is 2" in comparison["groups"][1]["reason"]


def test_eq_4_option_combined_with_an_objective_logs_one_note(mal):
    options = f"--objective {EQ_4_OBJECTIVE} --reward global --over-time best"
    result = mal(f"rovers train {options} {SHORT_RUN_OPTIONS}")
    assert result.exit_code == 0
    assert result.stderr.count("--over-time is a rule of eq. 4") == 1


def test_batch_dependent_objective_is_rejected_by_train_replay_and_environment(mal):
    objective = f"{FUNCTIONS_FILE}:mix_teams"
    result = mal(f"rovers train --objective {objective} {SHORT_RUN_OPTIONS}")
    result.assert_refused("mix_teams", "other teams")
    mal_cli.train(generations=1, worlds=1, out="a.h5")
    mal(f"rovers replay a.h5 --objective {objective}").assert_refused("mix_teams", "other teams")
    with pytest.raises(ValueError, match="other teams"):
        RoverEnvironment(objective=objective)


@pytest.mark.parametrize("frame", ["world", "heading"])
def test_score_matches_replay_for_an_objective_that_reads_actions(frame, mal):
    objective = f"{FUNCTIONS_FILE}:charge_actions"
    trace = mal_cli.train(generations=2, worlds=1, frame=frame, out="a.h5")
    options = f"--objective {objective} --json"
    replay_report = mal(f"rovers replay a.h5 --out paths.csv --pois-out pois.csv {options}").json
    expected = replay_report["runs"][0]["score"]
    displacement_score = -np.abs(np.diff(trace["path"], axis=-2)).sum()
    assert expected != pytest.approx(displacement_score, rel=0.01), "some moves must be clipped"

    command_report = mal(f"rovers score --poi-file pois.csv --paths paths.csv {options}").json
    assert command_report["global"] == pytest.approx(expected, rel=1e-6)

    episodes = mal_cli.replay(trace)
    paths, actions = episodes["paths"][0, 0], episodes["actions"][0, 0]
    api_report = mal_cli.score([[1, 1]], paths, actions, objective=objective)
    assert api_report["global"] == pytest.approx(expected, rel=1e-6)


def test_replay_passes_parameters_to_the_objective_and_shows_them_in_the_title(mal):
    Path("t.py").write_text("def f(e):\n    return e.params['scale'] * e.paths[:, 0, -1, 0]\n")
    trace = mal_cli.train(generations=1, worlds=1, out="a.h5")
    command = "rovers replay a.h5 --objective t.py:f --param scale=4"
    assert mal(command, "--json").json["runs"][0]["score"] == 4 * trace["path"][0, 0, 0, 0, -1, 0]
    assert "scored by t.py:f, scale=4" in mal(command).stdout
    mal("rovers replay a.h5 --param scale=4").assert_refused("no effect")
