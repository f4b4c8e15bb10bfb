"""The critic: credit that is learned for any G."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import Choice, FloatRange
from ...learning.options import REWARD
from ...learning.rewards.base import Credit
from .base import RoverReward

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ...learning.run import RunContext
    from ..simulator import RoverBatch


@dataclass(frozen=True)
class CriticReward(RoverReward):
    name = "critic"
    version = 2
    reads_last_state = True

    critic_shares: str = parameter(
        "predictions",
        Choice("predictions", "model", "nothing"),
        REWARD,
        "What the rovers' critics share in training",
    )
    critic_curiosity: float = parameter(
        1.5,
        FloatRange(0, 1e3),
        REWARD,
        "Initial weight of the critic's exploration bonus",
        search_range="lin:0:4",
    )

    def bind_rover_credit(self, run: "RunContext", batch: "RoverBatch", credit: Credit) -> "Step":
        from mal_kernels.rovers.rewards.critic.credit import CriticState, update_critic
        from mal_kernels.rovers.rewards.critic.linear_model import (
            DESIGN_ROW_COUNT,
            FEATURE_COUNT,
            LinearModels,
        )
        from mal_kernels.rovers.rewards.critic.tile_coding import (
            CELL_COUNT,
            TILING_COUNT,
            TileCodings,
        )

        allocate_lanes, allocate_array = run.allocator.allocate_lanes, run.allocator.allocate_array
        rover_count, step_count = batch.spec.agent_count, batch.spec.step_count
        model_count = 1 if self.critic_shares == "model" else rover_count
        pool_count = rover_count if self.critic_shares == "nothing" else 1

        def register_array(name: str, dtype: str, *shape: int) -> "Array":
            return run.register_state(f"critic_{name}", allocate_array(dtype, *shape))

        critic = CriticState(
            team_count=run.team_count,
            generation_count=run.iteration_count,
            curiosity=self.critic_curiosity,
            uses_heading_frame=batch.settings.frame == "heading",
            inverse_speeds=1 / batch.attributes.max_move.clip(1e-30),
            tiles=TileCodings(
                values=register_array("values", "float32", rover_count, CELL_COUNT),
                visit_counts=register_array("visits", "float32", rover_count, CELL_COUNT),
                cell_indices=allocate_lanes(step_count, TILING_COUNT),
                scratch=allocate_array("float32", 2, CELL_COUNT),
            ),
            models=LinearModels(
                weights=register_array("weights", "float32", model_count, FEATURE_COUNT),
                gram_matrices=register_array(
                    "moments", "float64", model_count, FEATURE_COUNT, FEATURE_COUNT
                ),
                sensor_scales=register_array("scales", "float64", model_count, 2),
                features=allocate_lanes(FEATURE_COUNT),
                design_matrix=allocate_lanes(DESIGN_ROW_COUNT, step_count, batch.block_count),
                partial_sums=allocate_lanes(4, batch.block_count),
                normal_equations=allocate_array("float64", FEATURE_COUNT, FEATURE_COUNT + 1),
            ),
            residual_variances=register_array("variance", "float64", pool_count),
            is_rewarded_step=register_array("paid", "uint8", step_count),
            errors=allocate_lanes(pool_count, step_count, batch.block_count),
            visit_fraction_sums=allocate_lanes(batch.block_count, rover_count),
            residuals=allocate_lanes(batch.block_count),
        )
        scores = batch.trajectories.step_scores, batch.trajectories.scores
        is_summed = batch.spec.step_weight == 1
        return update_critic(
            critic, batch.episodes, *scores, is_summed, credit.losses, credit.fitness
        )
