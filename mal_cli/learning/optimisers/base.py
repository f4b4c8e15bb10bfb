"""The interface of a trainer: one iteration of learning. It knows no environment's form."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ...config.registry import Method
from ...config.setting_field import parameter
from ...config.validators import FloatRange
from ..options import EVOLUTION

if TYPE_CHECKING:
    from mal_kernels.learning.log import TrainingLog
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ..problem import Iteration, LearningProblem
    from ..run import RunContext


@dataclass(frozen=True)
class Trainer(Method):
    """A value of `--optimiser`."""

    uses_ranks: ClassVar[bool] = False  # whether only the order of a policy's fitness matters

    def bind_iteration(
        self, run: "RunContext", problem: "LearningProblem", log: "TrainingLog"
    ) -> "Iteration":
        """Return one iteration of learning on `problem`, bound to its arrays.

        Each time it runs, it writes its entry of `log.champions`, `log.losses` and
        `log.nonfinite_counts`. State that lasts between iterations must come from
        `run.register_state`.
        """
        raise NotImplementedError


class PopulationArrays(NamedTuple):
    """What ask and tell exchange with the rest of an iteration."""

    weights: "Array"  # [block, policy, weight, lane]: written by ask
    inherited: "Array"  # [block, policy, value, lane]: state that must be copied with the weights
    fitness: "Array"  # [block, policy, lane]: read by tell; more is better, and it may be NaN
    champions: "Array"  # [entry, policy, weight]: written by tell


@dataclass(frozen=True)
class AskTellTrainer(Trainer):
    """A trainer that sees only weights and their fitness, one episode for each of 2k teams."""

    first_weights: float = parameter(
        1.0,
        FloatRange(0, 1e3),
        EVOLUTION,
        "Standard deviation of a policy's initial weights",
        search_range="log:0.02:2",
    )

    def bind_ask_and_tell(
        self, run: "RunContext", arrays: PopulationArrays
    ) -> tuple["Step", "Step"]:
        """Return two steps of (generation, entry), whose state comes from `run.register_state`.

        The first writes `arrays.weights`. The second learns from `arrays.fitness`, and writes
        `arrays.champions[entry]`.
        """
        raise NotImplementedError

    def draw_initial_teams(self, run: "RunContext", shape: tuple[int, ...]) -> "Array":
        """Return weights of `shape`, [team, policy, weight]: `run`'s initial team, or random."""
        from ..seeds import Purpose

        if run.load_initial_team:
            team_count, policy_count, _ = shape
            return run.load_initial_team()[None, :policy_count].repeat(team_count, 0)
        return self.first_weights * run.make_rng(Purpose.POLICIES).standard_normal(shape)

    def bind_iteration(
        self, run: "RunContext", problem: "LearningProblem", log: "TrainingLog"
    ) -> "Iteration":
        from mal_kernels.learning.log import log_losses
        from mal_kernels.learning.shared_policy import sum_agent_fitness
        from mal_kernels.runtime.stages import Loop

        from ..problem import Iteration
        from ..rewards.base import Credit
        from ..rollout import bind_evaluation

        environment, sample_steps = problem.factory.make_training_batch(
            run, run.team_count, problem.reward.reads_history
        )
        weights = run.allocator.allocate_lanes(environment.block_count, *problem.team_shape)
        credit = Credit.allocate_for(environment)
        play_steps, credit_steps = bind_evaluation(run, problem, environment, weights, credit)

        block_count, agent_count, value_count, lane_count = credit.inherited.shape
        fitness, inherited = credit.fitness, credit.inherited
        if problem.is_policy_shared:
            fitness = run.allocator.allocate_lanes(block_count, 1)
            inherited = inherited.reshape(block_count, 1, agent_count * value_count, lane_count)
            credit_steps.append(sum_agent_fitness(credit.fitness, fitness))
        arrays = PopulationArrays(weights, inherited, fitness, log.champions)
        ask, tell = self.bind_ask_and_tell(run, arrays)
        log_step = log_losses(run.team_count, credit.fitness, credit.losses, log)
        play, learn = Loop(ask, *sample_steps, *play_steps), Loop(*credit_steps, log_step, tell)
        return Iteration(play, learn, environment, weights, credit)
