"""The registry of `--optimiser`."""

from ...config.registry import Registry
from .base import Trainer
from .coevolution import Coevolution
from .evolution_strategy import EvolutionStrategy

OPTIMISERS = Registry[Trainer]("optimiser", Coevolution, EvolutionStrategy)
