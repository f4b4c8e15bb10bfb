"""The game's enumerated options. `--help` imports this module, so it must not import NumPy."""

from enum import IntEnum

Payoff = IntEnum("Payoff", "LINEAR SHARE SQRT_SHARE BAR")
Reward = IntEnum("Reward", "LOCAL GLOBAL DIFFERENCE")
