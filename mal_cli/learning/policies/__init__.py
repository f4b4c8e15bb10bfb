"""The registry of policies."""

from ...config.registry import Registry
from .base import Policy
from .network import NetworkPolicy

POLICIES = Registry[Policy]("policy", NetworkPolicy)
