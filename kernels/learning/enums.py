"""The options that the learning kernels branch on."""

from enum import IntEnum

DefaultInput = IntEnum("DefaultInput", "ZERO START IDLE")
Selection = IntEnum("Selection", "EPSILON_GREEDY TRUNCATION TOURNAMENT")
Mutation = IntEnum("Mutation", "SCALED GAUSSIAN CAUCHY")
