"""The rewards that work in any environment. A domain's registry may add its own."""

from .approx import Approx, ApproxMinibatch, ApproxStd
from .exact import Difference, Dpp, Global, Local

GENERAL_REWARDS = Global, Difference, Dpp, Local, Approx, ApproxStd, ApproxMinibatch
