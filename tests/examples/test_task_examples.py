"""The user-defined tasks in examples/tasks, compared with analytically derived values."""

import re
import runpy
import shlex
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT_DIRECTORY

import mal_cli

TASKS_DIRECTORY = ROOT_DIRECTORY / "examples" / "tasks"


def load_example(name):
    return SimpleNamespace(**runpy.run_path(str(TASKS_DIRECTORY / f"{name}.py")))


def make_paths_on_x_axis(*x_coordinates):
    """Return paths [rover, step + 1, (x, y)] from one list of `x_coordinates` per rover."""
    return np.stack([np.array(x_coordinates, float), np.zeros_like(x_coordinates)], axis=-1)


def score_example(name, pois, *x_coordinates, **params):
    """Score paths on the x axis with the objective `name` of the example of the same name."""
    objective = f"{TASKS_DIRECTORY / name}.py:{name}"
    paths = make_paths_on_x_axis(*x_coordinates)
    return mal_cli.score(pois, paths, objective=objective, param=params)


@pytest.mark.parametrize(
    "path, expected",
    [
        ([5, 0, 10, 20], 7),
        ([5, 20, 10, 0], 1),
        ([5, 10, 0, 10], 3),
        ([5, 0, 0, 20], 1),
        ([0, 10, 20, 20], 0),  # the start position does not count as a visit
    ],
)
def test_pois_score_once_and_only_in_order(path, expected):
    scores = score_example("in_order", [[0, 0, 1], [10, 0, 2], [20, 0, 4]], path)
    assert scores["global"] == expected
    assert scores["difference"] == [expected]  # an empty team scores 0


@pytest.mark.parametrize("reach, expected", [(2, 0), (2.5, 3)])
def test_reach_sets_the_visit_radius(reach, expected):
    assert score_example("in_order", [[0, 0, 3]], [5, 2], reach=reach)["global"] == expected


def test_eq4_credits_the_nearest_rover_with_its_margin_over_the_second():
    paths = make_paths_on_x_axis([9, 1], [9, 2])
    episodes = SimpleNamespace(paths=paths[None], pois=np.array([[0, 0, 8, 1]]))
    assert load_example("in_order").eq4(episodes).tolist() == [[8 - 2, 0]]


def test_hazard_penalty_applies_per_step_within_the_radius():
    pois = dict(x=[0, 10], y=[0, 0], value=[4, 0], hazard=[0, 1], radius=[3, 9])
    scores = score_example("hazards", pois, [5, 1, 2], penalty=3)
    assert scores["global"] == scores["difference"][0] == 4 / 1 + 4 / 4 - 3


def test_collision_penalty_applies_once_per_pair():
    scores = score_example("collisions", [[0, 0, 4]], [9, 1, 2], [9, 4, 2.5], penalty=3)
    assert scores["global"] == 4 + 1 - 3
    assert scores["difference"] == pytest.approx([2 - 4 / 16 - 4 / 6.25, 2 - 5])
    assert score_example("collisions", [[0, 0, 4]], [9, 2])["difference"] == [1]


def test_scout_is_credited_with_the_rovers_it_was_near_for_the_most_steps():
    contributions = np.array([1, 10, 0, 0])  # two rovers, then two scouts
    rover_x = [[0, 0, 0, 0], [0, 50, 50, 50]]
    first_team = make_paths_on_x_axis(*rover_x, [0, 5, 5, 20], [0, 20, 20, 1])
    second_team = make_paths_on_x_axis(*rover_x, [0, 49, 20, 20], [0, 1, 49, 49])
    episodes = SimpleNamespace(
        paths=np.stack([first_team, second_team]),
        scout=contributions == 0,
        params={},
        scores=np.full(2, 11),
        score=lambda paths, rovers: np.full(2, contributions[rovers].sum()),
    )
    assert load_example("indirect").indirect(episodes).tolist() == [[1, 10, 1, 0], [1, 10, 0, 11]]


def test_critic_gradients_match_finite_differences():
    critic = load_example("fitness_critic")
    rng, state = np.random.default_rng(0), {}
    critic.initialise_state(state, rng, rover_count=2, input_size=3, hidden_size=4)
    inputs, targets = rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 5, 1))

    def compute_loss(**overrides):
        predictions, _ = critic.forward(state | overrides, inputs)
        return ((predictions - targets) ** 2).mean(1).sum() / 2

    for name, gradient in critic.compute_gradients(state, inputs, targets).items():
        perturbation = 1e-7 * rng.normal(size=gradient.shape)
        loss_change = compute_loss(**{name: state[name] + perturbation}) - compute_loss()
        assert loss_change == pytest.approx((gradient * perturbation).sum(), rel=1e-3)


def test_critic_learns_the_scores_and_bounds_its_buffer():
    critic = load_example("fitness_critic")
    episodes = SimpleNamespace(
        sensors=np.arange(2.0).repeat(6).reshape(2, 2, 3, 1),
        actions=np.zeros((2, 2, 3, 2)),
        scores=np.sinh([1, 3]),
        state={},
        params=dict(buffer=12),
        rng=np.random.default_rng(0),
    )
    for _ in range(40):
        fitness = critic.fitness_critic(episodes)
    assert fitness == pytest.approx(np.array([[1, 1], [3, 3]]), abs=0.05)
    assert episodes.state["buffer"].shape == (2, 12, 4)


@pytest.mark.parametrize(
    "example_path",
    sorted([*TASKS_DIRECTORY.glob("*.py"), *TASKS_DIRECTORY.glob("*.toml")]),
    ids=lambda path: path.name,
)
def test_command_in_header_comment_runs_from_another_directory(example_path, mal):
    header = takewhile(lambda line: line.startswith("#"), example_path.read_text().splitlines())
    command_line = "\n".join(line[1:] for line in header).replace("\\\n", "").splitlines()[0]
    arguments = [
        argument.replace("examples/tasks", str(TASKS_DIRECTORY))
        for argument in shlex.split(command_line)[1:]
    ]
    if "--generations" in arguments:
        option_index = arguments.index("--generations")
        del arguments[option_index : option_index + 2]
    report = mal("", *arguments, "--generations", 2, "--worlds", 1, "--json").json
    assert report["complete"] and np.isfinite(report["runs"][0]["score"])


def test_tutorial_code_matches_the_example_and_returns_the_documented_score(monkeypatch):
    monkeypatch.chdir(ROOT_DIRECTORY)
    page = Path("docs/own-task.md").read_text()
    objective_code, check_code, reward_code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    example_code = (TASKS_DIRECTORY / "in_order.py").read_text()
    assert objective_code in example_code and reward_code in example_code
    *setup_lines, score_expression = check_code.splitlines()
    namespace = {}
    exec("\n".join(setup_lines), namespace)
    assert eval(score_expression, namespace) == 1
