"""The rovers' registry of rewards: the general ones, and those that read the rovers' sensors."""

from ...config.registry import Registry
from ...learning.rewards import GENERAL_REWARDS
from ...learning.rewards.base import Reward
from .critic import CriticReward
from .uncrowded import UncrowdedReward
from .user import UserReward

REWARDS = Registry[Reward](
    "reward", *GENERAL_REWARDS, CriticReward, UncrowdedReward, user_function_class=UserReward
)
