"""The population game's settings and presets."""

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from mal_kernels.popgame.enums import Payoff, Reward
from mal_kernels.runtime.enums import list_option_values

from ..config.params import ParamAssignments, ParamPairs
from ..config.registry import Registry
from ..config.setting_field import SettingCategory, setting
from ..config.settings import Settings
from ..config.source import Source
from ..config.validators import (
    CURRENT_DIRECTORY,
    Choice,
    FloatRange,
    IntRange,
    ListOf,
    RepeatedOption,
)
from ..errors import InputError
from .group_spec import (
    GroupListValidator,
    GroupSpec,
    GroupValidator,
    LearnerSpec,
    parse_group_spec,
    uses_epsilon,
)
from .learners import LEARNERS
from .learners.epsilon_greedy import EpsilonGreedy
from .learners.learner import DERIVED_DEFAULT, LEARNER_SECTION, Learner
from .rules import GameRules

GAME_SECTION = "Game"
RUNS_SECTION = "Runs"
MAX_CHOICE_COUNT = 1000
DEFAULT_INTERVAL_COUNT = 500

_CAPACITY_RANGE = FloatRange(1e-6, 1e12)
_BAR_BURN_IN = "90%"
_BAR_PRESET = dict(
    payoff="bar",
    capacities=(6,) * 6,
    drift=0,
    epsilon=0.05,
    epsilon_decay=0.9999,
    alpha_decay=0.9999,
    initial_value=0,
    burn_in=_BAR_BURN_IN,
)


class StepsOrPercent(IntRange):
    """A step count, or a percentage such as "90%", which `GameSettings` converts to steps."""

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Any:
        if match := re.fullmatch(r"\s*(\d\d?)\s*%\s*", str(raw)):
            return f"{int(match[1])}%"
        return super().parse_value(raw)

    def is_valid(self, stored: Any) -> bool:
        return isinstance(stored, int) and super().is_valid(stored)


def _convert_percent_to_steps(percent: str, step_count: int) -> int:
    return step_count * int(percent.removesuffix("%")) // 100


@dataclass(frozen=True)
class GameSettings(Settings):
    """One experiment of the population game.

    A method is a value of ε if ε-greedy is the only `learner`, and otherwise a `LearnerSpec`.
    """

    domain: ClassVar[str] = "popgame"
    method_setting: ClassVar[str] = "epsilon"
    all_method_settings: ClassVar[tuple[str, ...]] = "learner", "epsilon"
    replicate_name: ClassVar[str] = "run"
    iteration_name: ClassVar[str] = "step"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {},
        "drifting": dict(drift=0.3),
        "bar": _BAR_PRESET,
    }
    registries = (LEARNERS,)
    synonyms = {"worlds": "runs", "generations": "steps"}

    learner: tuple[str | Source, ...] = setting(
        (EpsilonGreedy.name,),
        RepeatedOption(LEARNERS.validator, 100),
        LEARNER_SECTION,
        "Learning algorithm, or FILE.py:FUNCTION. Repeat it to compare several",
        category=SettingCategory.METHOD,
    )
    epsilon: tuple[float, ...] = setting(
        (0.01,),
        RepeatedOption(FloatRange(0, 1), 1000),
        LEARNER_SECTION,
        "Exploration probability. Repeat it to compare values on the same capacity paths",
        category=SettingCategory.METHOD,
        search_range="log:0.0001:0.3",
    )
    # The registry makes this a setting. It is declared here for mypy, since the theory reads it.
    alpha: float = EpsilonGreedy.alpha
    reward: str = setting(
        "local",
        Choice(*list_option_values(Reward)),
        LEARNER_SECTION,
        "An agent's reward: its payoff, G, or G minus G without the agent",
        category=SettingCategory.METHOD,
    )
    groups: tuple[Any, ...] | None = setting(
        None,
        GroupListValidator(GroupValidator(), 100),
        LEARNER_SECTION,
        "Groups of agents that override ε or the learner, as in 10:0.1,20:trial",
        category=SettingCategory.METHOD,
    )
    param: ParamPairs = setting(
        (),
        ParamAssignments(),
        LEARNER_SECTION,
        "A parameter of a user-defined learner; repeatable",
        category=SettingCategory.METHOD,
    )

    agents: int = setting(100, IntRange(1, 10**9), GAME_SECTION, "Number of agents, N")
    capacities: tuple[float, ...] = setting(
        (100.0, 20.0, 10.0),
        ListOf(_CAPACITY_RANGE, MAX_CHOICE_COUNT),
        GAME_SECTION,
        "Initial capacity of each choice, γ",
    )
    drift: tuple[float, ...] = setting(
        (0.01,),
        ListOf(FloatRange(0, 1e12), MAX_CHOICE_COUNT),
        GAME_SECTION,
        "Maximum change of each capacity per step; a single value applies to the last choice",
    )
    min_capacity: float = setting(
        1.0, _CAPACITY_RANGE, GAME_SECTION, "Reflecting lower bound of a drifting capacity"
    )
    payoff: str = setting(
        "linear",
        Choice(*list_option_values(Payoff)),
        GAME_SECTION,
        "B − d/γ, γ/d, √(γ/d) or d·exp(−d/γ), for d players",
    )
    offset: float = setting(10.0, FloatRange(-1e9, 1e9), GAME_SECTION, "B of the linear payoff")
    noise: float = setting(
        0.0, FloatRange(0, 1e9), GAME_SECTION, "Standard deviation of each agent's reward"
    )

    steps: int = setting(
        10_000, IntRange(1, 10**12), RUNS_SECTION, "Steps in a run", category=SettingCategory.BUDGET
    )
    burn_in: int = setting(
        DERIVED_DEFAULT,
        StepsOrPercent(0, 10**12),
        RUNS_SECTION,
        "Initial steps excluded from the results, or a percentage such as 90%; by default half",
        depends_on=("steps",),
    )
    runs: int = setting(
        32,
        IntRange(1, 10**6),
        RUNS_SECTION,
        "Runs per learner and ε",
        category=SettingCategory.SAMPLING,
    )
    seed: int = setting(
        0,
        IntRange(0, 2**63 - 1),
        RUNS_SECTION,
        "Seed of the capacity paths and all other random numbers",
        category=SettingCategory.SAMPLING,
    )
    record_every: int = setting(
        DERIVED_DEFAULT,
        IntRange(1, 10**12),
        RUNS_SECTION,
        "Steps in each interval of the trace; "
        f"by default there are {DEFAULT_INTERVAL_COUNT} intervals",
        depends_on=("steps",),
        category=SettingCategory.SAMPLING,
    )

    @property
    def replicates(self) -> range:
        return range(self.runs)

    @property
    def choice_count(self) -> int:
        return len(self.capacities)

    @property
    def rules(self) -> GameRules:
        return GameRules(self.agents, self.capacities, self.payoff, self.offset, self.reward)

    @property
    def method_dimension(self) -> str:
        return "epsilon" if self.learner == (EpsilonGreedy.name,) else "method"

    @property
    def methods(self) -> tuple[Any, ...]:
        if self.method_dimension == "epsilon":
            return self.epsilon
        return tuple(
            LearnerSpec(learner, epsilon)
            for learner in self.learner
            for epsilon in (self.epsilon if self._is_epsilon_used(learner) else [None])
        )

    @property
    def group_sizes(self) -> list[int]:
        return [group.agent_count for group in self.list_groups()]

    def get_method_values(self, method: Any) -> dict[str, Any]:
        if isinstance(method, LearnerSpec):
            return {"learner": method.learner, "epsilon": method.epsilon}
        return {"learner": EpsilonGreedy.name, "epsilon": method}

    def list_groups(self) -> list[GroupSpec]:
        """Return a group of the agents outside `--groups`, if any, followed by those groups."""
        groups = [parse_group_spec(value) for value in self.groups or ()]
        ungrouped_count = self.agents - sum(group.agent_count for group in groups)
        if ungrouped_count > 0:
            groups.insert(0, GroupSpec(ungrouped_count, None, None))
        return groups

    def resolve_groups(self, method: Any) -> list[GroupSpec]:
        """Return the groups with an unspecified learner or ε replaced by that of `method`.

        `epsilon` is None for a group whose learner does not use it.
        """
        defaults = self.get_method_values(method)
        groups = []
        for agent_count, learner, epsilon in self.list_groups():
            learner = learner or defaults["learner"]
            if not uses_epsilon(learner):
                epsilon = None
            elif epsilon is None:
                epsilon = defaults["epsilon"]
            groups.append(GroupSpec(agent_count, learner, epsilon))
        return groups

    def _is_epsilon_used(self, default_learner: Any) -> bool:
        """Return whether any group uses `--epsilon` when `--learner` is `default_learner`."""
        return any(
            group.epsilon is None and uses_epsilon(group.learner or default_learner)
            for group in self.list_groups()
        )

    def create_learner(self, learner: Any) -> Learner:
        """Return the `Learner` for `learner`, a name or a `Source`, with these parameter values."""
        return LEARNERS.get_method_class(learner).from_settings(self)

    def list_registry_values(self, registry: Registry[Any], method: Any) -> Sequence[Any]:
        return [group.learner for group in self.resolve_groups(method)]

    def list_method_functions(self, method: Any) -> dict[Source, SettingCategory]:
        learners = self.list_registry_values(LEARNERS, method)
        return {
            learner: SettingCategory.METHOD for learner in learners if isinstance(learner, Source)
        }

    def list_function_settings(self, method: Any) -> set[str]:
        setting_names = super().list_function_settings(method)
        groups = self.resolve_groups(method)
        epsilon_learners = [group.learner for group in groups if group.epsilon is not None]
        if epsilon_learners and all(isinstance(learner, Source) for learner in epsilon_learners):
            return setting_names | {"epsilon"}
        return setting_names

    def find_nonstandard_option(self, method: Any) -> str | None:
        """Return the first option by which the runs of `method` differ from the paper's game.

        Such runs need the general kernel, and the paper's theory does not apply to them.
        """
        learner, values = self.get_method_values(method)["learner"], vars(self)
        conditions = {
            f"--learner {learner}": learner != EpsilonGreedy.name,
            f"--reward {self.reward}": self.reward != "local",
            "--payoff bar": self.payoff == "bar",
            "--groups": bool(self.groups),
            "--epsilon-decay": values["epsilon_decay"] != 1,
            "--alpha-decay": values["alpha_decay"] != 1,
        }
        return next((option for option, applies in conditions.items() if applies), None)

    def check_theory_applies(self) -> None:
        """Raise `InputError` unless the paper's theory covers every method."""
        for method in self.methods:
            if option := self.find_nonstandard_option(method):
                raise InputError(f"the paper's theory doesn't cover {option}")

    def find_unused_settings(self, method: Any) -> dict[str, str]:
        reasons = super().find_unused_settings(method)
        learner = self.get_method_values(method)["learner"]
        if not self._is_epsilon_used(learner):
            reasons["epsilon"] = (
                "no group reads it" if self.groups else f"{learner} doesn't read it"
            )
        if all(group.learner for group in self.list_groups()):
            reasons["learner"] = "--groups specifies a learner for every agent"
        if self.payoff != "linear":
            reasons["offset"] = "it is for --payoff linear"
        if not any(self.drift):
            reasons["min_capacity"] = "no capacity drifts"
        return reasons

    def _derive_defaults(self) -> dict[str, Any]:
        """Return the defaults that depend on other settings, by setting name."""
        defaults = {
            "burn_in": self.steps // 2,
            "record_every": -(-self.steps // DEFAULT_INTERVAL_COUNT),
        }
        for learner_class in LEARNERS.method_classes.values():
            defaults |= learner_class.derive_defaults(self.rules)
        return defaults

    def to_record(self) -> dict[str, Any]:
        values = super().to_record()
        if len(self.learner) == 1:
            values["learner"] = values["learner"][0]
        return values

    def get_explicit_values(self) -> dict[str, Any]:
        values = self.get_values()
        overrides: dict[str, Any] = {
            name: None for name, value in self._derive_defaults().items() if values[name] == value
        }
        if self.burn_in == _convert_percent_to_steps(_BAR_BURN_IN, self.steps):
            overrides.setdefault("burn_in", _BAR_BURN_IN)
        if not any(self.drift[:-1]):
            overrides["drift"] = self.drift[-1:]
        return values | overrides

    def _expand_drift(self) -> tuple[float, ...]:
        """Return one drift per choice. A single value applies to the last choice."""
        if len(self.drift) == 1:
            return (0.0,) * (self.choice_count - 1) + self.drift
        if len(self.drift) != self.choice_count:
            raise InputError(
                f"--drift has {len(self.drift)} values; "
                f"give one, or one for each of the {self.choice_count} capacities"
            )
        return self.drift

    def _check_drift_precision(self) -> None:
        for capacity, drift in zip(self.capacities, self.drift, strict=True):
            if 0 < drift < 16 * math.ulp(capacity):
                raise InputError(f"--drift {drift:g} is too small to move capacity {capacity:g}")

    def _check_groups(self) -> None:
        if (agent_count := sum(self.group_sizes)) > self.agents:
            raise InputError(
                f"--groups has {agent_count:,} agents, but --agents is {self.agents:,}"
            )
        for learner in self.learner:
            for group in self.list_groups():
                if group.epsilon is not None and not uses_epsilon(group.learner or learner):
                    raise InputError(
                        f"--groups: {learner} doesn't read ε; name a learner, "
                        f"as in {group.agent_count}:{EpsilonGreedy.name}:{group.epsilon:g}"
                    )

    def validate_and_derive(self, specified_names: set[str]) -> Self:
        if self.choice_count < 2:
            raise InputError("--capacities needs at least two choices")
        drifts = self._expand_drift()
        for capacity, drift in zip(self.capacities, drifts, strict=True):
            if drift and capacity < self.min_capacity:
                raise InputError(
                    f"the drifting capacity {capacity:g} starts below "
                    f"--min-capacity {self.min_capacity:g}"
                )
        derived_values = {
            name: value
            for name, value in self._derive_defaults().items()
            if getattr(self, name) is None
        }
        if isinstance(self.burn_in, str):
            derived_values["burn_in"] = _convert_percent_to_steps(self.burn_in, self.steps)
        settings = dataclasses.replace(self, drift=drifts, **derived_values)
        if settings.burn_in >= self.steps:
            raise InputError(
                f"--burn-in {self.burn_in} leaves none of the {self.steps} steps to measure"
            )
        settings._check_groups()
        learners = {
            learner
            for method in self.methods
            for learner in self.list_registry_values(LEARNERS, method)
        }
        for learner in learners:
            settings.create_learner(learner).check_rules(settings.rules)
        settings._check_drift_precision()
        return settings
