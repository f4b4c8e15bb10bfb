"""The learner registry. To add a learner, write its stage, subclass `Learner` and list it here."""

from ...config.registry import Registry
from .boltzmann import Boltzmann
from .clean import Clean
from .epsilon_greedy import EpsilonGreedy
from .learner import Learner
from .trial import Trial
from .user import UserLearner
from .vdbe import Vdbe

LEARNERS: Registry[Learner] = Registry(
    "learner",
    EpsilonGreedy,
    Boltzmann,
    Vdbe,
    Clean,
    Trial,
    user_function_class=UserLearner,
)
