"""The paper's bounds on the error: eqs. 6, 7, 9, 12 and 13.

Per-choice terms are summed at the continuous equilibrium, and the drift is counted once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..analysis.statistics import to_finite_float
from ..config.validators import FloatRange, ListOf
from ..errors import InputError
from .advantage import compute_fisher_information
from .settings import MAX_CHOICE_COUNT, GameSettings
from .theory_reports import BoundRecord, EquationReport, ExplorationRecord, TheoryReport

Array = NDArray[np.float64]

EQUATIONS = (9, 12, 13)
DEFAULT_EPSILONS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
_EPSILON_SEARCH_GRID = np.concatenate([[0], np.geomspace(1e-12, 1, 100_001)])


def compute_equilibrium(settings: GameSettings) -> Array:
    """Return the continuous equilibrium Nγ / Σγ, [choice], at the capacities of `settings`."""
    return settings.agents * np.array(settings.capacities) / sum(settings.capacities)


def compute_played_moments(greedy_counts: Any, epsilon: float) -> dict[str, Array]:
    """Return the moments of the played counts for `greedy_counts`, [..., choice], and `epsilon`.

    Returns:
        Arrays [..., choice]: the "mean", the "paper" variance of eq. 6, and the "exact" variance
        of Bin(h, p) + Bin(n − h, q).
    """
    h = np.asarray(greedy_counts, float)
    n = h.sum(-1, keepdims=True)
    q = epsilon / h.shape[-1]  # the probability of playing one particular non-greedy choice
    p = 1 - epsilon + q  # the probability of playing the greedy choice
    return {
        "mean": h + n * q - epsilon * h,
        "paper": epsilon * (1 - epsilon) * h + q * (1 - q) * n,
        "exact": h * p * (1 - p) + (n - h) * q * (1 - q),
    }


def compute_exploration_error(
    greedy_counts: Any, epsilon: float, variance_form: str = "paper"
) -> Array:
    """Return eq. 7 for `greedy_counts`, [..., choice], and `epsilon`, summed over the choices.

    `variance_form` is "paper" or "exact".
    """
    moments = compute_played_moments(greedy_counts, epsilon)
    return np.asarray(((moments["mean"] - greedy_counts) ** 2 + moments[variance_form]).sum(-1))


def compute_walk_variance(settings: GameSettings) -> float:
    """Return σ² of eq. 10 for the game of `settings`: Σ_k (drift_k² / 3) · ‖∂equilibrium/∂γ_k‖²."""
    total_capacity = sum(settings.capacities)
    equilibrium = compute_equilibrium(settings)
    jacobian = (settings.agents * np.eye(settings.choice_count) - equilibrium) / total_capacity
    return float(np.square(settings.drift) / 3 @ (jacobian**2).sum(1))


def _divide_safely(numerator: Any, denominator: Any) -> Array:
    """Return `numerator` / `denominator`, with 0 / 0 = 0."""
    with np.errstate(all="ignore"):
        return np.where(np.equal(numerator, 0), 0.0, np.divide(numerator, denominator))


def _parse_fisher(raw: Any, choice_count: int) -> Array:
    values = np.array(
        ListOf(FloatRange(1e-300, 1e300), MAX_CHOICE_COUNT).parse_named_value(raw, "--fisher")
    )
    if len(values) not in (1, choice_count):
        raise InputError(f"--fisher has {len(values)} values; give one, or {choice_count}")
    return values


@dataclass(frozen=True)
class Theory:
    """The constants of eqs. 9, 12 and 13 for one game."""

    settings: GameSettings
    window: float  # T: the steps of one batch
    fisher: Array  # [choice]: g of eq. 8
    walk_variance: float  # σ² of eq. 10

    @classmethod
    def from_settings(
        cls,
        settings: GameSettings,
        window: Any = 1000,
        fisher: Any = None,
        walk_variance: Any = None,
    ) -> "Theory":
        """Validate the constants, which may be unparsed option values, and return the theory.

        Args:
            settings: A game that the paper's theory covers.
            window: T, in steps.
            fisher: g, as one value or one per choice; by default computed from `settings`.
            walk_variance: σ² per step; by default computed from `settings`.
        """
        settings.check_theory_applies()
        if fisher is None:
            fisher = compute_fisher_information(settings, compute_equilibrium(settings))
        else:
            fisher = _parse_fisher(fisher, settings.choice_count)
        window = FloatRange(1, 1e15).parse_named_value(window, "--window")
        if walk_variance is None:
            walk_variance = compute_walk_variance(settings)
        else:
            walk_variance = FloatRange(0, 1e300).parse_named_value(walk_variance, "--walk-variance")
        return cls(settings, window, np.broadcast_to(fisher, settings.choice_count), walk_variance)

    def compute_terms(self, equation: int, epsilon: Any) -> dict[str, Array]:
        """Return the terms of `equation` by name, with the shape of `epsilon`, scalar or array."""
        epsilon = np.asarray(epsilon, float)
        zeros = 0 * epsilon
        alpha = self.settings.alpha
        agent_count, choice_count = self.settings.agents, self.settings.choice_count
        if equation == 13:  # a moving average is a batch with εT = 2/α − 1
            sample_count = _divide_safely(2 - alpha, alpha) + zeros
            window = _divide_safely(sample_count, epsilon)
        else:
            sample_count = epsilon * self.window
            window = self.window + zeros
        has_drift = equation != 9 and self.walk_variance > 0
        uniform_deviations = agent_count / choice_count - compute_equilibrium(self.settings)
        return {
            "drift": window * self.walk_variance if has_drift else zeros,
            "estimation": _divide_safely(choice_count * (1 / self.fisher).sum(), sample_count),
            "bias": epsilon**2 * (uniform_deviations**2).sum(),
            # Eq. 6, summed over the choices.
            "variance": agent_count * epsilon * (2 - epsilon - epsilon / choice_count),
        }

    def compute_bound(self, equation: int, epsilon: Any) -> Array:
        """Return the value of `equation`, with the shape of `epsilon`, scalar or array."""
        return np.asarray(sum(self.compute_terms(equation, epsilon).values()))

    def minimise_bound(self, equation: int) -> tuple[float | None, float | None]:
        """Return the ε in [0, 1] that minimises `equation`, to four digits, and the minimum.

        Both are None if the bound is infinite at every ε.
        """
        values = self.compute_bound(equation, _EPSILON_SEARCH_GRID)
        best_index = int(values.argmin())
        if not np.isfinite(values[best_index]):
            return None, None
        return float(f"{_EPSILON_SEARCH_GRID[best_index]:.4g}"), float(values[best_index])

    def _build_equation_report(self, equation: int, epsilons: Sequence[float]) -> EquationReport:
        best_epsilon, min_bound = self.minimise_bound(equation)
        bounds: list[BoundRecord] = []
        for epsilon in epsilons:
            terms = self.compute_terms(equation, epsilon)
            bounds.append(
                {
                    "epsilon": epsilon,
                    "bound": to_finite_float(self.compute_bound(equation, epsilon)),
                    "terms": {name: to_finite_float(term) for name, term in terms.items()},
                }
            )
        return {"best_epsilon": best_epsilon, "least_bound": min_bound, "bounds": bounds}

    def build_report(self, equation: int, epsilons: Sequence[float]) -> TheoryReport:
        """Return the output of `mal popgame bound --json` for `equation` at `epsilons`."""
        equilibrium = compute_equilibrium(self.settings)
        reports = {str(key): self._build_equation_report(key, epsilons) for key in EQUATIONS}
        requested = reports[str(equation)]
        return {
            "settings": self.settings.to_record(),
            "equation": equation,
            "best_epsilon": requested["best_epsilon"],
            "least_bound": requested["least_bound"],
            "bounds": requested["bounds"],
            "window": self.window,
            "fisher": [to_finite_float(g) for g in self.fisher],
            "walk_variance": self.walk_variance,
            "equilibrium": equilibrium.tolist(),
            "equations": reports,
            "exploration": [
                _build_exploration_record(equilibrium, epsilon) for epsilon in epsilons
            ],
        }


def _build_exploration_record(greedy_counts: Array, epsilon: float) -> ExplorationRecord:
    moments = compute_played_moments(greedy_counts, epsilon)
    return {
        "epsilon": epsilon,
        "played_counts": {name: values.tolist() for name, values in moments.items()},
        "paper": float(compute_exploration_error(greedy_counts, epsilon, "paper")),
        "exact": float(compute_exploration_error(greedy_counts, epsilon, "exact")),
    }
