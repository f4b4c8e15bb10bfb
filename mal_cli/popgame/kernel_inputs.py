"""Conversion of the game's settings to kernel arguments and random streams."""

from typing import Any

import numpy as np

from mal_kernels.popgame.enums import Payoff, Reward
from mal_kernels.popgame.game import Feedback, GameRules, StepState
from mal_kernels.popgame.payoffs import fill_payoffs
from mal_kernels.runtime.enums import get_enum_value
from mal_kernels.runtime.lanes import Array
from mal_kernels.runtime.sampling import create_streams

from .settings import GameSettings


def create_run_streams(settings: GameSettings, run_index: int) -> Array:
    """Return the agents' random stream and the capacity drift's for run `run_index`."""
    return create_streams(np.random.SeedSequence(settings.seed, spawn_key=(run_index,)), 2)


def evaluate_payoffs(settings: GameSettings, player_counts: Any, capacities: Any) -> Array:
    """Return the payoff per player for `player_counts` and `capacities`, which are broadcast."""
    shape = np.broadcast_shapes(np.shape(player_counts), np.shape(capacities))
    flat_counts = np.array(np.broadcast_to(player_counts, shape), float).ravel()
    flat_capacities = np.array(np.broadcast_to(capacities, shape), float).ravel()
    payoffs = np.empty(shape)
    payoff_code = get_enum_value(Payoff, settings.payoff)
    fill_payoffs(payoff_code, settings.offset, flat_counts, flat_capacities, payoffs.reshape(-1))
    return payoffs


def create_game(settings: GameSettings) -> GameRules:
    """Return the payoff, reward and drift parameters of `settings` in the kernels' form."""
    return GameRules(
        payoff_kind=get_enum_value(Payoff, settings.payoff),
        reward_kind=get_enum_value(Reward, settings.reward),
        offset=settings.offset,
        min_capacity=settings.min_capacity,
        drift=np.array(settings.drift),
    )


def create_step_state(capacities: Array) -> StepState:
    """Return zeroed counts and payoffs with `capacities`, [choice], which is not copied."""
    played_counts, greedy_counts = np.zeros((2, len(capacities)), np.int64)
    return StepState(capacities, played_counts, greedy_counts, np.zeros(len(capacities)))


def create_feedback(settings: GameSettings) -> Feedback:
    """Return zeroed per-choice reward buffers with the noise level of `settings`."""
    return Feedback(
        np.zeros(settings.choice_count), np.zeros(settings.choice_count), settings.noise
    )
