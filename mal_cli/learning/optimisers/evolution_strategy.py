"""An evolution strategy, after Salimans et al. 2017."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import FloatRange
from ..options import EVOLUTION
from .base import AskTellTrainer, PopulationArrays

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ..run import RunContext


@dataclass(frozen=True)
class EvolutionStrategy(AskTellTrainer):
    name = "es"

    es_noise: float = parameter(
        0.15,
        FloatRange(0, 1e3),
        EVOLUTION,
        "Size of the evolution strategy's perturbation of each weight",
        search_range="log:0.02:0.6",
    )
    es_rate: float = parameter(
        0.015, FloatRange(0, 1e3), EVOLUTION, "Its learning rate", search_range="log:0.002:0.1"
    )
    es_decay: float = parameter(
        0.8,
        FloatRange(0, 1),
        EVOLUTION,
        "Fraction by which both fall, linearly, over the run",
        search_range="lin:0:1",
    )

    def bind_ask_and_tell(
        self, run: "RunContext", arrays: PopulationArrays
    ) -> tuple["Step", "Step"]:
        from mal_kernels.learning.optimisers import evolution_strategy

        allocate_array = run.allocator.allocate_array
        policy_count, weight_count = team_shape = arrays.weights.shape[1:3]
        state = evolution_strategy.StrategyState(
            weights=arrays.weights,
            mean=run.register_state(
                "mean",
                allocate_array("float64", *team_shape),
                lambda: self.draw_initial_teams(run, (1, *team_shape))[0],
            ),
            moments=run.register_state("moments", allocate_array("float64", 2, *team_shape)),
            bias_corrections=run.register_state("warmth", allocate_array("float64", 2)),
            signs=allocate_array("float32", policy_count, run.population_size, weight_count),
            gradient=allocate_array("float64", weight_count),
        )
        schedule = evolution_strategy.StrategySchedule(
            self.es_noise, self.es_rate, self.es_decay / run.iteration_count
        )
        return (
            evolution_strategy.perturb_mean(run.register_rng_state(), schedule, state),
            evolution_strategy.update_mean(schedule, state, arrays.fitness, arrays.champions),
        )
