"""A user-defined G: what it is given, and its counterfactual scores."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array

from ..errors import InputError
from ..learning.scoring import Counterfactuals
from ..usercode.determinism_check import CheckedFunction, load_function
from ..usercode.loader import LoadedFunction
from .entity_attributes import build_attributes
from .task import RoverTask
from .world_files import read_poi_columns, read_rover_columns

_DETERMINISM_HINT = "an objective must be a pure function of `episodes`"
_BATCH_TOLERANCE = 1e-4  # of the largest G: a sum's rounding may depend on the shape of its array


class EpisodeBatch(NamedTuple):
    """Some teams' episodes in one world."""

    settings: RoverTask
    world: World
    paths: Array  # [team, rover, step + 1, (x, y)]
    actions: Array  # [team, rover, step, (x, y)]
    rover_indices: Array | None = None  # [rover]: each path's rover; None means 0, 1, 2, ...

    def get_rover_indices(self) -> Array:
        """Return [rover]: the index, among the experiment's rovers, of each path's."""
        return np.arange(self.paths.shape[1]) if self.rover_indices is None else self.rover_indices


class ObjectiveEpisodes:
    """The `episodes` of a user's objective. Its arrays are copies, which the user may modify."""

    def __init__(self, batch: EpisodeBatch) -> None:
        self.settings, self._batch = batch.settings, batch

    @cached_property
    def paths(self) -> Array:
        """[team, rover, step + 1, (x, y)]; step 0 is the start."""
        return self._batch.paths.copy("K")

    @cached_property
    def actions(self) -> Array:
        """[team, rover, step, (x, y)]: the move as commanded."""
        return self._batch.actions.copy("K")

    @cached_property
    def pois(self) -> Array:
        """[poi, (x, y, value, coupling)]."""
        world = self._batch.world
        return np.column_stack([world.pois, world.coupling]).astype(self._batch.paths.dtype)

    @cached_property
    def params(self) -> dict[str, Any]:
        """The values of `--param`."""
        return self.settings.params

    @cached_property
    def poi_columns(self) -> dict[str, Array]:
        """[poi] by name: the POI file's columns, and always `radius` and `hidden`."""
        file, attributes = self.settings.poi_file, build_attributes(self.settings)
        columns = (read_poi_columns(file) if file else {}) | {"hidden": attributes.is_hidden}
        columns["radius"] = np.array(self.settings.radii, np.float32)
        return {name: column.copy() for name, column in columns.items()}

    @cached_property
    def rover_columns(self) -> dict[str, Array]:
        """[rover] by name: the rover file's columns, and always `speed`, `range` and `scout`."""
        file, attributes = self.settings.rover_file, build_attributes(self.settings)
        columns = (read_rover_columns(file) if file else {}) | {"scout": attributes.is_scout}
        columns["speed"] = attributes.max_move
        columns["range"] = np.sqrt(attributes.range_squared)
        rover_indices = self._batch.get_rover_indices()
        return {name: column[rover_indices] for name, column in columns.items()}

    def __getattr__(self, name: str) -> Array:
        tables: Iterable[Mapping[str, Array]] = (
            () if name.startswith("_") else (self.poi_columns, self.rover_columns)
        )
        matches = [table[name] for table in tables if name in table]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise AttributeError(f"both files have {name}; use episodes.poi_columns[{name!r}]")
        available = [attribute for attribute in dir(self) if not attribute.startswith("_")]
        available += [column for table in tables for column in table]
        raise AttributeError(f"episodes has no {name} here, but {', '.join(available)}")


def validate_result(
    program: LoadedFunction, result: Any, shapes: Mapping[str, tuple[int, ...]]
) -> Array:
    """Return `program`'s `result` as a numeric array. It must have one of `shapes`."""
    try:
        values = np.array(result)
    except ValueError:
        values = np.empty(0, object)
    is_numeric = values.dtype.kind in "biuf"
    if not is_numeric or values.shape not in shapes.values():
        actual = f"shape {values.shape}" if is_numeric else type(result).__name__
        expected = " or ".join(f"({axes}) = {shape}" for axes, shape in shapes.items())
        raise program.make_error(f"must return numbers of shape {expected}, not {actual}")
    return values


def call_objective(batch: EpisodeBatch, program: LoadedFunction) -> list[Array]:
    """Return what the objective `program` gives `batch`: one array, [team, step] or [team]."""
    team_count, _, step_count, _ = batch.actions.shape
    shapes = {"team, step": (team_count, step_count), "team": (team_count,)}
    return [validate_result(program, program(ObjectiveEpisodes(batch)), shapes)]


def _compute_step_scores(batch: EpisodeBatch, program: LoadedFunction) -> list[Array]:
    """Like `call_objective`, but a score [team] is paid at the last step, and G must be finite."""
    (values,) = call_objective(batch, program)
    team_count, rover_count, step_count, _ = batch.actions.shape
    g = np.zeros((team_count, step_count), batch.paths.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        g[:, 0 if values.ndim == 2 else -1 :] = values.reshape(team_count, -1)
        if not np.isfinite(g.sum(1)).all():
            raise program.make_error(f"returned a G that is not finite, for {rover_count} rovers")
    return [g]


def sum_steps(g: Array) -> Array:
    """Return [team] from `g`, [team, step], in an order that no layout or batch size changes."""
    return np.asarray(g.cumsum(1, float)[:, -1].astype(g.dtype))


class ObjectiveEvaluator(Counterfactuals):
    """Calls the user's objective on a batch of episodes, and on its counterfactuals."""

    def __init__(self, batch: EpisodeBatch) -> None:
        self._function, self._batch = load_objective(batch.settings), batch
        self.agent_count, self._rover_indices = batch.paths.shape[1], batch.get_rover_indices()

    def _evaluate_paths(self, paths: Array, actions: Array, rover_indices: Array) -> Array:
        batch = EpisodeBatch(self._batch.settings, self._batch.world, paths, actions, rover_indices)
        return self._function.call_checked(_compute_step_scores, batch, False)[0]

    def compute_step_scores(self, is_before_checkpoint: bool = False) -> Array:
        """Return G, [team, step]. With `is_before_checkpoint`, the objective is verified too."""
        g = self._function.call_checked(_compute_step_scores, self._batch, is_before_checkpoint)[0]
        if is_before_checkpoint and len(g) > 1:
            self.check_independence(g, [0])
        return g

    def check_independence(self, g: Array, first_teams: Iterable[int]) -> None:
        """Raise `InputError` if a team's values in `g`, [team, step], depend on its batch.

        Each of `first_teams` is evaluated again, in a batch with only the next team before it.
        """
        paths, actions = self._batch.paths, self._batch.actions
        for team in first_teams:
            pair = [team + 1, team]
            pair_g = self._evaluate_paths(paths[pair], actions[pair], self._rover_indices)
            if np.abs(pair_g - g[pair]).max() > _BATCH_TOLERANCE * np.abs(g).max():
                problem = (
                    "gives a team a G that depends on the other teams in its batch; "
                    "compute each team's G from its own paths alone"
                )
                raise InputError(self._function.primary.describe_problem(problem))

    def score_agents(self, agents: Sequence[int]) -> Array:
        rovers = list(agents)
        paths, actions = self._batch.paths[:, rovers], self._batch.actions[:, rovers]
        return sum_steps(self._evaluate_paths(paths, actions, self._rover_indices[rovers]))

    def score_with_idle_agent(self, agent: int) -> Array:
        paths, actions = self._batch.paths.copy(), self._batch.actions.copy()
        paths[:, agent], actions[:, agent] = paths[:, agent, :1], 0
        return sum_steps(self._evaluate_paths(paths, actions, self._rover_indices))


def load_objective(settings: RoverTask) -> CheckedFunction:
    """Import `settings.objective`, which must be set."""
    assert settings.objective
    return load_function(settings.objective, _DETERMINISM_HINT)
