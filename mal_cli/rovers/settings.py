"""The rover domain's settings: the task's, the methods', and the checks between them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..config.params import ParamAssignments, ParamPairs
from ..config.setting_field import (
    Setting,
    SettingCategory,
    declare_retired_settings,
    parameter,
    setting,
)
from ..config.source import Source
from ..config.validators import Choice, FloatRange, RepeatedOption
from ..errors import InputError
from ..learning.optimisers import OPTIMISERS
from ..learning.options import EVOLUTION, POLICY, REWARD, RULES
from ..learning.policies import POLICIES
from . import rewards
from .presets import PRESETS
from .task import BODY, FILE_COLUMNS, HELD_OUT, SENSORS, WORLD, RoverTask
from .validators import ChampionsValidator

REWARDS = tuple(rewards.REWARDS.method_classes)
PAPER_REWARDS = ("global", "difference", "approx", "approx-std", "approx-std-minibatch")


@dataclass(frozen=True)
class RoverSettings(RoverTask):
    sections = REWARD, WORLD, RULES, SENSORS, BODY, POLICY, EVOLUTION
    registries = rewards.REWARDS, POLICIES, OPTIMISERS
    presets = PRESETS
    synonyms = {"runs": "worlds", "agents": "rovers", "learner": "optimiser"}
    retired_settings = declare_retired_settings(  # the parameters of version 1 of the critic
        critic_learning_rate=(0.03, FloatRange(0, 1e6)),
        critic_without=(
            "nothing",
            Choice("nothing", "centring", "changes", "holding", "crowding", "g"),
        ),
    )

    reward: tuple[str | Source, ...] = parameter(
        ("approx-std-minibatch",),
        RepeatedOption(rewards.REWARDS.validator, 100),
        REWARD,
        "What a policy's fitness is, or FILE.py:FUNCTION. "
        "Repeat it to train each on the same worlds",
    )
    param: ParamPairs = parameter(
        (), ParamAssignments(), REWARD, "A value for your own functions; repeat it"
    )
    # It belongs to the task, since the champions' training is not counted in the budget.
    from_trace: Source | None = setting(
        None, ChampionsValidator(), EVOLUTION, "Start from this trace's champions"
    )

    @classmethod
    def find_setting(cls, key: str, origin: str = "") -> Setting:
        """Also accept `from`, a keyword of Python, for the field `from_trace`."""
        return super().find_setting("from_trace" if key.strip().lower() == "from" else key, origin)

    def compute_identity_hash(self) -> str:
        """Of the champions of `from_trace`, only those that runs start from enter the hash."""
        if not self.from_trace:
            return super().compute_identity_hash()
        from .champions import compute_fingerprint

        return RoverTask.compute_identity_hash(
            self.replace_values(from_trace=compute_fingerprint(self, self.from_trace))
        )

    def list_trained_seeds(self) -> list[int]:
        if not self.from_trace:
            return []
        from .champions import list_trained_seeds

        return list_trained_seeds(self.from_trace)

    def find_unused_settings(self, method: Any) -> dict[str, str]:
        reasons = super().find_unused_settings(method)
        if not self.resample_worlds:
            reasons["test_worlds"] = "it needs --resample-worlds"
        if self.poi_file:
            reasons["layout"] = reasons["poi_values"] = f"{self.poi_file} places the POIs"
        if self.rover_file:
            reasons["start"] = f"{self.rover_file} places the rovers"
        for name, (file, _) in self._find_overridden_settings().items():
            reasons[name] = f"{file} has a column for it"
        if self.from_trace:
            reasons["first_weights"] = "--from gives the first policies"
        if self.harvest:
            reasons["over_time"] = "under --harvest a POI pays once"
        return reasons

    def _find_overridden_settings(self) -> dict[str, tuple[Source, set[Any]]]:
        if not (self.poi_file or self.rover_file):
            return {}
        from .checks import find_overridden_settings

        try:
            return find_overridden_settings(self)
        except InputError:  # an option may yet replace the file; if not, validation rejects it
            return {}

    def list_method_functions(self, method: Any) -> dict[Source, SettingCategory]:
        functions = {method: SettingCategory.METHOD} if isinstance(method, Source) else {}
        return functions | ({self.objective: SettingCategory.TASK} if self.objective else {})

    def get_method_versions(
        self, methods: Iterable[Any], stored_versions: Mapping[str, int] | None = None
    ) -> dict[str, int]:
        versions = super().get_method_versions(methods, stored_versions)
        if stored_versions is not None:
            names = stored_versions.keys() & {FILE_COLUMNS, HELD_OUT}
            return versions | {name: stored_versions[name] for name in sorted(names)}
        if self.resample_worlds and self.list_trained_seeds():
            versions[HELD_OUT] = 2
        if self.poi_file or self.rover_file:
            from .checks import has_attribute_columns

            if has_attribute_columns(self):
                versions[FILE_COLUMNS] = 2
        return versions

    def get_explicit_values(self) -> dict[str, Any]:
        files = dict(pois=self.poi_file, rovers=self.rover_file)
        return self.get_values() | {name: None for name, file in files.items() if file}

    def find_ignored_values(self, user_values: Mapping[str, Any]) -> dict[str, str]:
        overridden = self._find_overridden_settings()  # which are checked against the file instead
        reasons = super().find_ignored_values(user_values)
        return {name: reason for name, reason in reasons.items() if name not in overridden}

    def validate_and_derive(self, specified_names: set[str]) -> Self:
        from .checks import validate_task

        settings = validate_task(self, specified_names)
        if not settings.from_trace:
            return settings
        # It imports HDF5, which other settings don't need.
        from .champions import select_used_champions

        return settings.replace_values(
            from_trace=select_used_champions(settings, settings.from_trace)
        )
