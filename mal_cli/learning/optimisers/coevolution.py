"""Cooperative coevolution, Algorithm 1 of Nakajima and Matsui."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mal_kernels.learning.enums import Mutation, Selection
from mal_kernels.runtime.enums import get_enum_value

from ...config.setting_field import parameter
from ...config.validators import FloatRange
from ..options import EVOLUTION, declare_enum_parameter
from .base import AskTellTrainer, PopulationArrays

if TYPE_CHECKING:
    from mal_kernels.learning.optimisers.coevolution import CoevolutionConfig
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ..run import RunContext


@dataclass(frozen=True)
class Coevolution(AskTellTrainer):
    name = "coevolution"
    uses_ranks = True

    selection: str = declare_enum_parameter(
        Selection, EVOLUTION, "How k of the 2k policies are selected as parents"
    )
    epsilon: float = parameter(
        0.1,
        FloatRange(0, 1),
        EVOLUTION,
        "Probability that a parent is a random policy",
        search_range="lin:0:0.2",
    )
    mutation: str = declare_enum_parameter(Mutation, EVOLUTION, "How a weight is mutated")
    mutation_rate: float = parameter(
        0.1,
        FloatRange(0, 1),
        EVOLUTION,
        "Probability that a child's weight is mutated",
        search_range="log:0.02:0.5",
    )
    mutation_scale: float = parameter(
        0.1, FloatRange(0, 1e3), EVOLUTION, "Scale of a mutation", search_range="log:0.01:1"
    )
    mutation_decay: float = parameter(
        0.0,
        FloatRange(0, 1),
        EVOLUTION,
        "Fraction by which that scale falls, linearly, over the run",
        search_range="lin:0:1",
    )

    def find_unused_parameters(self) -> dict[str, str]:
        if self.selection == "tournament":
            return {"epsilon": "--selection tournament chooses no parent at random"}
        return {}

    def build_config(self, generation_count: int) -> "CoevolutionConfig":
        """Return the kernels' parameters for a run of `generation_count` generations."""
        from mal_kernels.learning.optimisers.coevolution import CoevolutionConfig
        from mal_kernels.runtime.sampling import compute_geometric_scale

        return CoevolutionConfig(
            selection=get_enum_value(Selection, self.selection),
            epsilon=self.epsilon,
            mutation=get_enum_value(Mutation, self.mutation),
            mutation_gap_scale=compute_geometric_scale(self.mutation_rate),
            initial_scale=self.mutation_scale,
            scale_increment=-self.mutation_scale * self.mutation_decay / generation_count,
        )

    def bind_ask_and_tell(
        self, run: "RunContext", arrays: PopulationArrays
    ) -> tuple["Step", "Step"]:
        from mal_kernels.learning.optimisers import coevolution

        from ..run import duplicate_population

        allocator, parent_count = run.allocator, run.population_size
        block_count, policy_count, weight_count, lane_count = arrays.weights.shape

        def draw_weights() -> "Array":
            shape = parent_count, policy_count, weight_count
            return duplicate_population(self.draw_initial_teams(run, shape))

        parents = allocator.allocate_array("int64", policy_count, parent_count)
        populations = coevolution.Populations(
            weights=run.register_state("policies", arrays.weights, draw_weights, is_per_team=True),
            inherited=arrays.inherited,
            parents=run.register_state(
                "parents", parents, lambda: range(parent_count), index_limit=run.team_count
            ),
            previous_values=allocator.allocate_lanes(
                block_count, max(weight_count, arrays.inherited.shape[2])
            ),
            parent_locations=allocator.allocate_lanes(3),
            distinct_blocks=allocator.allocate_array("int64", lane_count),
            team_order=allocator.allocate_array("int64", run.team_count),
            parent_teams=allocator.allocate_array("int64", run.team_count),
            team_fitness=allocator.allocate_array("float64", run.team_count),
        )
        rng, config = run.register_rng_state(), self.build_config(run.iteration_count)
        return (
            coevolution.generate_offspring(rng, config, populations),
            coevolution.select_parents(rng, config, populations, arrays.fitness, arrays.champions),
        )
