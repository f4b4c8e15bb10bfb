"""Nakajima and Matsui's approximations of D, eq. 2. Each policy has its own estimator of G."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from mal_kernels.learning.enums import DefaultInput
from mal_kernels.runtime.enums import get_enum_value

from ...config.setting_field import parameter
from ...config.validators import FloatRange, IntRange
from ..options import REWARD, declare_enum_parameter
from ..spec import Discrete, EnvironmentSpec
from .base import Credit, Reward

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ..environment import BatchedEnvironment
    from ..run import RunContext

_INITIAL_DEVIATION = 0.25  # of an estimator's weights


def _count_inputs(spec: EnvironmentSpec) -> int:
    return spec.observation_size + spec.actions.encoded_size


@dataclass(frozen=True)
class _EstimatorReward(Reward):
    is_standardised: ClassVar[bool] = True
    is_minibatch: ClassVar[bool] = False

    estimator_hidden: int = parameter(16, IntRange(1, 1024), REWARD, "Hidden units of an estimator")
    default_input: str = declare_enum_parameter(
        DefaultInput, REWARD, "The input c at which an estimator is evaluated"
    )

    @classmethod
    def get_version(cls, settings: Any) -> int:
        """Version 1 had a wrong gradient for an odd number of inputs, and only for that."""
        return 2 if _count_inputs(settings.spec) % 2 else 1

    def get_learning_rate(self) -> float:
        """Return the step size of the estimators' gradient descent."""
        raise NotImplementedError

    def _register_estimators(self, run: "RunContext", environment: "BatchedEnvironment") -> "Array":
        """Return the estimators' state, [block, agent, value, lane]: weights, then statistics."""
        import numpy as np

        from mal_kernels.learning.network import count_network_weights

        from ..run import duplicate_population
        from ..seeds import Purpose

        input_count, agent_count = _count_inputs(environment.spec), environment.spec.agent_count
        network_size = count_network_weights(input_count, self.estimator_hidden)
        statistic_count = 2 * (input_count + 1)

        def draw_estimators() -> "Array":
            shape = run.population_size, agent_count
            normals = run.make_rng(Purpose.ESTIMATORS).standard_normal((*shape, network_size))
            parts = _INITIAL_DEVIATION * normals, np.zeros((*shape, statistic_count))
            return duplicate_population(np.concatenate(parts, -1))

        estimators = run.allocator.allocate_lanes(
            environment.block_count, agent_count, network_size + statistic_count
        )
        return run.register_state("owned", estimators, draw_estimators, is_per_team=True)

    def bind_credit(
        self, run: "RunContext", environment: "BatchedEnvironment", credit: Credit
    ) -> list["Step"]:
        from mal_kernels.learning.rewards import approx
        from mal_kernels.runtime.specialisation import specialise_record

        spec, trajectories = environment.spec, environment.trajectories
        credit.inherited = estimators = self._register_estimators(run, environment)
        config = approx.EstimatorConfig(
            learning_rate=self.get_learning_rate(),
            default_input=get_enum_value(DefaultInput, self.default_input),
            action_input_count=spec.actions.encoded_size,
            is_discrete=isinstance(spec.actions, Discrete),
            can_terminate=spec.can_terminate,
            is_standardised=self.is_standardised,
            is_minibatch=self.is_minibatch,
        )
        workspace = approx.EstimatorWorkspace(
            samples=run.allocator.allocate_lanes(spec.step_count + 1, _count_inputs(spec) + 1),
            hidden=run.allocator.allocate_lanes(spec.step_count, self.estimator_hidden),
            errors=run.allocator.allocate_lanes(spec.step_count),
        )
        arrays = trajectories, estimators, workspace, credit.losses, credit.fitness
        return [
            approx.train_estimators(specialise_record(config), *arrays),
            approx.subtract_baselines(trajectories.scores, spec.step_weight, credit.fitness),
        ]


@dataclass(frozen=True)
class ApproxStd(_EstimatorReward):
    """Algorithm 2: standardised samples, with one gradient step for each."""

    name = "approx-std"

    learning_rate: float = parameter(
        0.01,
        FloatRange(0, 1e6),
        REWARD,
        "Step per sample of approx and approx-std",
        search_range="log:0.0003:0.1",
    )

    def get_learning_rate(self) -> float:
        return self.learning_rate


@dataclass(frozen=True)
class Approx(ApproxStd):
    """Algorithm 1: raw samples, with one gradient step for each."""

    name = "approx"
    is_standardised = False


@dataclass(frozen=True)
class ApproxMinibatch(_EstimatorReward):
    """Algorithm 2, with one gradient step for each episode."""

    name = "approx-std-minibatch"
    is_minibatch = True

    minibatch_learning_rate: float = parameter(
        0.25,
        FloatRange(0, 1e6),
        REWARD,
        "Step per episode of approx-std-minibatch",
        search_range="log:0.01:2",
    )

    def get_learning_rate(self) -> float:
        return self.minibatch_learning_rate
