"""The registry of domains. A domain is the object `DOMAIN` in its package's `domain.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .config.settings import Settings
from .domain import Domain

if TYPE_CHECKING:
    from .engine import Engine

_DOMAIN_PACKAGES = (
    "rovers",
    "popgame",
)

DOMAINS: dict[str, Domain] = {
    name: import_module(f".{name}.domain", __package__).DOMAIN for name in _DOMAIN_PACKAGES
}


def get_domain(settings: Settings) -> Domain:
    """Return the domain that `settings` belongs to."""
    return DOMAINS[settings.domain]


def create_engine(settings: Settings) -> "Engine":
    """Return a new engine for the runs of `settings`."""
    return get_domain(settings).create_engine(settings)
