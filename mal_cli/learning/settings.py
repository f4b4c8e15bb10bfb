"""The settings that every domain on the learning core has."""

from dataclasses import dataclass
from typing import ClassVar

from ..config.setting_field import SettingCategory, parameter, setting
from ..config.settings import Settings
from ..config.validators import Flag, IntRange
from .optimisers import OPTIMISERS
from .optimisers.base import Trainer
from .options import EVOLUTION, POLICY
from .policies import POLICIES
from .policies.base import Policy
from .spec import EnvironmentSpec


@dataclass(frozen=True)
class LearningSettings(Settings):
    """A subclass gives `spec`, declares `reward`, and lists the registries of all three parts."""

    method_setting: ClassVar[str] = "reward"
    iteration_name: ClassVar[str] = "generation"

    policy: str = parameter(
        "network", POLICIES.validator, POLICY, "The function from an observation to an action"
    )
    shared_policy: bool = parameter(False, Flag(), POLICY, "All agents of a team have one policy")
    generations: int = setting(
        3000,
        IntRange(1, 10**8),
        EVOLUTION,
        "Generations (the paper's episodes)",
        category=SettingCategory.BUDGET,
    )
    population: int = setting(
        25,
        IntRange(1, 10**4),
        EVOLUTION,
        "k: a generation has 2k teams",
        category=SettingCategory.BUDGET,
    )
    optimiser: str = parameter(
        "coevolution", OPTIMISERS.validator, EVOLUTION, "The algorithm that trains the policies"
    )

    @property
    def spec(self) -> EnvironmentSpec:
        raise NotImplementedError

    @property
    def weight_count(self) -> int:
        """The number of one policy's weights."""
        return self.build_policy().count_weights(self.spec)

    @property
    def team_count(self) -> int:
        """The number of teams in a generation."""
        return 2 * self.population

    @property
    def budget(self) -> int:
        return self.generations * self.team_count

    def build_policy(self) -> Policy:
        """Return the chosen policy, with these settings' values of its parameters."""
        return POLICIES.get_method_class(self.policy).from_settings(self)

    def build_trainer(self) -> Trainer:
        """Return the chosen optimiser, with these settings' values of its parameters."""
        return OPTIMISERS.get_method_class(self.optimiser).from_settings(self)
