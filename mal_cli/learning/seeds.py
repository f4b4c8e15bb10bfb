"""The random streams of a run. Each purpose has its own, so that none affects another."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """The values are part of the seeds: changing one changes results."""

    TEST = 0  # the episodes that champions are scored on
    TRAINING = 1
    UNSEEN = 2  # episodes for replays, on which nothing was trained or selected
    POLICIES = 3  # the initial weights
    ESTIMATORS = 4  # the initial weights of a reward's models
    OPTIMISER = 5
    REWARD = 6  # for a user's reward
    NOISE = 7  # of observations


def derive_seed_sequence(seed: int, run_number: int, *key: int) -> np.random.SeedSequence:
    """Return the seed of one stream of run `run_number`. `key` starts with a `Purpose`."""
    return np.random.SeedSequence(seed, spawn_key=(run_number, *map(int, key)))
