"""The `--json` schemas of `mal popgame bound` and `mal popgame advantage`.

An infinite value is represented as None.
"""

from typing import Any, NotRequired, TypedDict

from ..analysis.statistics import EstimateRecord


class BoundRecord(TypedDict):
    epsilon: float
    bound: float | None
    terms: dict[str, float | None]


class EquationReport(TypedDict):
    best_epsilon: float | None
    least_bound: float | None
    bounds: list[BoundRecord]


class ExplorationRecord(TypedDict):
    """Eq. 6, and eq. 7 with the paper's variance and with the exact one."""

    epsilon: float
    played_counts: dict[str, list[float]]
    paper: float
    exact: float


class SimulatedErrorRecord(TypedDict):
    epsilon: float
    bound: float | None
    greedy_error: EstimateRecord
    excess: EstimateRecord  # the paired difference from the best ε's error
    chance_best: float | None  # the fraction of bootstrap resamples in which this ε is best


class SimulationReport(TypedDict):
    trace: str | None
    epsilon: float
    indistinguishable: list[float]
    at_edge: bool
    errors: list[SimulatedErrorRecord]


class TheoryReport(EquationReport):
    """The requested equation at the top level, and every equation under `equations`."""

    settings: dict[str, Any]
    equation: int
    window: float
    fisher: list[float | None]
    walk_variance: float
    equilibrium: list[float]
    equations: dict[str, EquationReport]
    exploration: list[ExplorationRecord]
    simulation: NotRequired[SimulationReport]


class AdvantageCase(TypedDict):
    """For one agent, each choice's probability of having the best reward.

    The optional keys are present only for the final state of a run.
    """

    greedy_on: NotRequired[int]
    agents: NotRequired[int]
    epsilon: float
    others: list[int]  # [choice]: the number of other agents greedy on it
    ideal: list[float]
    practical: list[float]
    learned: NotRequired[list[float]]
    best: dict[str, int]
    distances: dict[str, float]


class AdvantageReport(TypedDict):
    settings: dict[str, Any]
    noise: float
    cases: list[AdvantageCase]
    run: NotRequired[int]
