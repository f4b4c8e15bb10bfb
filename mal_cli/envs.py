"""Environments for external learning algorithms. They require the `pettingzoo` extra."""

from .popgame.environment import GameEnvironment
from .rovers.adapters import RoverEnvironment, RoverVectorEnvironment

__all__ = ["GameEnvironment", "RoverEnvironment", "RoverVectorEnvironment"]
