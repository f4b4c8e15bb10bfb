"""mal: a laboratory for multiagent learning. docs/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analysis.summary import summarise
    from .api import compare, load, plot, table
    from .api_studies import sweep, tune
    from .popgame.api import play
    from .rovers.api import replay, score, train

__version__ = "0.2.1"
__all__ = [
    "compare",
    "load",
    "play",
    "plot",
    "replay",
    "score",
    "summarise",
    "sweep",
    "table",
    "train",
    "tune",
]
# The defining modules of the public functions that are not in `.api`.
_MODULE_BY_NAME = {
    "summarise": ".analysis.summary",
    "play": ".popgame.api",
    **dict.fromkeys(["sweep", "tune"], ".api_studies"),
    **dict.fromkeys(["replay", "score", "train"], ".rovers.api"),
}


def __getattr__(name: str) -> Any:
    """Import the public function `name` on first use, which keeps `mal --help` fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME.get(name, ".api"), __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
