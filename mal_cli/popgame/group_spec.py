"""Specifications of learners and of agent groups, and the parser of `--groups`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..config.setting_field import format_setting_value
from ..config.source import Source
from ..config.validators import CURRENT_DIRECTORY, FloatRange, IntRange, ListOf, Validator
from ..errors import InputError
from .learners import LEARNERS

_SIZE_RANGE = IntRange(1, 10**9)
_EPSILON_RANGE = FloatRange(0, 1)


def uses_epsilon(learner: Any) -> bool:
    """Return whether `learner`, a name or a `Source`, is run once for each `--epsilon`."""
    # The learner of a migrated trace may override its method class.
    return bool(getattr(learner, "uses_epsilon", LEARNERS.get_method_class(learner).uses_epsilon))


@dataclass(frozen=True)
class LearnerSpec:
    """One method of an experiment in which ε-greedy is not the only `--learner`."""

    learner: Any  # a name or a `Source`
    epsilon: float | None  # None if no group uses `--epsilon`

    def __str__(self) -> str:
        if self.epsilon is None:
            return str(self.learner)
        return f"{self.learner} {format_setting_value(self.epsilon)}"


class GroupSpec(NamedTuple):
    """A group of agents. In `--groups`, None selects the value of `--learner` or `--epsilon`."""

    agent_count: int
    learner: Any  # a name, a `Source` or None
    epsilon: float | None


def _make_syntax_error(value: Any) -> InputError:
    return InputError(f"a group is N:EPSILON, N:LEARNER or N:LEARNER:EPSILON, not {value!r}")


def parse_group_spec(value: Any) -> GroupSpec:
    """Split `value`, a colon-separated string or a sequence, and validate its size and ε.

    The learner is returned unvalidated.
    """
    if isinstance(value, str):
        size, _, remainder = value.strip().partition(":")
        # A learner may contain colons, so the last field is ε only if it is numeric.
        prefix, _, suffix = remainder.rpartition(":")
        has_epsilon = re.fullmatch(r"[-+.\d][-+.\deE]*", suffix.strip())
        value = [size, prefix or None, suffix] if has_epsilon else [size, remainder or None]
    elif not isinstance(value, (list, tuple)) or not 2 <= len(value) <= 3:
        raise _make_syntax_error(value)
    size, learner, epsilon = [*value, None][:3]
    if isinstance(learner, (int, float)) and epsilon is None:
        learner, epsilon = None, learner
    if epsilon is not None:
        epsilon = _EPSILON_RANGE.parse_named_value(epsilon, "a group's ε")
    return GroupSpec(_SIZE_RANGE.parse_named_value(size, "a group's size"), learner, epsilon)


class GroupValidator(Validator):
    """N:EPSILON, N:LEARNER or N:LEARNER:EPSILON.

    The parsed value is that string, or a tuple of its fields if the learner is a user's function.
    """

    metavar = "N:WHAT"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Any:
        agent_count, learner, epsilon = parse_group_spec(raw)
        if learner is None and epsilon is None:
            raise _make_syntax_error(raw)
        if learner is not None:
            learner = LEARNERS.validator.parse_value(learner, base_directory)
            if epsilon is not None and not uses_epsilon(learner):
                raise InputError(f"{learner} doesn't read ε")
        fields = tuple(field for field in (agent_count, learner, epsilon) if field is not None)
        return fields if isinstance(learner, Source) else ":".join(map(str, fields))

    def is_valid(self, stored: Any) -> bool:
        learner = parse_group_spec(stored).learner
        if learner is not None and not LEARNERS.validator.is_valid(learner):
            return False
        return super().is_valid(stored)


class GroupListValidator(ListOf):
    """A list of groups. A comma or a slash is a separator only before a group's size."""

    def split_items(self, raw: Any) -> list[Any]:
        return (
            re.split(r"[,/](?=\s*\d+:)", raw) if isinstance(raw, str) else super().split_items(raw)
        )
