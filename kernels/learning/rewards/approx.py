"""Nakajima and Matsui's approximations of D: G − Ĝ(c), eq. 2, with one estimator Ĝ per policy.

An estimator sees only its agent's observations and actions, and G. A discrete action is encoded
one-hot. An estimator's state is one row: its weights, then the running means and the running
variances of each input and of G.

In every function, `length` is the vector of the episodes' lengths. Later steps are masked out.
"""

from typing import NamedTuple

from ...runtime.compiler import device_function, inline
from ...runtime.lanes import Array, View, lanes, slice_view
from ...runtime.stages import stage
from ...runtime.vector import Vector, fma, splat, sqrt, where
from ..enums import DefaultInput
from ..network import backward, forward
from ..trajectories import Trajectories

MIN_EPISODE_DEVIATION = 1e-4  # a column with a smaller σ within an episode standardises to 0
MIN_RUNNING_DEVIATION = 1e-3  # a smaller running σ is replaced by 1


class EstimatorConfig(NamedTuple):
    """The ints and bools are compile-time constants."""

    learning_rate: float
    default_input: int  # a member of `DefaultInput`
    action_input_count: int  # a continuous action's components, or the discrete choices
    is_discrete: bool
    can_terminate: bool  # whether an episode may end before the last step
    is_standardised: bool
    is_minibatch: bool


class EstimatorWorkspace(NamedTuple):
    """For one estimator's pass over one episode."""

    samples: Array  # [step + 1, inputs then G, lane]; the last row holds the default input c
    hidden: Array  # [step, unit, lane]
    errors: Array  # [step, lane]


@inline
def _mask_ended(config: EstimatorConfig, value: Vector, step: int, length: Vector) -> Vector:
    """Return `value`, with 0 in the lanes whose episode ended before `step`."""
    return where(step < length, value, 0) if config.can_terminate else value


@inline
def _write_default_input(config: EstimatorConfig, samples: View, step: int, c: View) -> None:
    """Set `c` to a zero action with no observation, the first one, or that of `step`."""
    sample = samples[step if config.default_input == DefaultInput.IDLE else 0]
    has_observation = config.default_input != DefaultInput.ZERO
    for index in range(len(c)):
        is_observation = index < len(c) - config.action_input_count
        c[index] = sample[index] if has_observation and is_observation else splat(0)


@inline
def _compute_deviation(variance: Vector) -> Vector:
    return where(sqrt(variance) < MIN_RUNNING_DEVIATION, 1, sqrt(variance))


@device_function
def _descend_gradient(
    config: EstimatorConfig,
    weights: View,
    samples: View,
    length: Vector,
    learning_rate: Vector,
    workspace: EstimatorWorkspace,
) -> Vector:
    """Take one step on the summed gradient of ½(G − Ĝ)², and return the summed loss before it.

    Here `length` counts from the first row of `samples`.
    """
    hidden, errors = lanes(workspace.hidden), lanes(workspace.errors)
    input_count, squared_error = len(samples[0]) - 1, splat(0)
    for sample in range(len(samples)):
        estimate = forward(weights, slice_view(samples[sample], 0, input_count), hidden[sample])
        residual = _mask_ended(config, samples[sample, input_count] - estimate, sample, length)
        squared_error = fma(residual, residual, squared_error)
        errors[sample] = residual * learning_rate
    backward(weights, samples, input_count, hidden, slice_view(errors, 0, len(samples)), weights)
    return squared_error * 0.5


@inline
def _standardise_samples(
    config: EstimatorConfig,
    samples: View,
    length: Vector,
    mean: View,
    variance: View,
    episode_count: int,
) -> None:
    """Apply eq. 7 to `samples` in place, and add the episode's means to `mean` and `variance`.

    Those follow eqs. 8 and 9 in Welford's form, and cover `episode_count` earlier episodes.
    """
    for column in range(len(mean)):
        # With the first sample as the origin, a constant column has a deviation of exactly 0.
        origin, total, squares = samples[0, column], splat(0), splat(0)
        for step in range(len(samples)):
            total += _mask_ended(config, samples[step, column] - origin, step, length)
        mean_offset = total / length
        for step in range(len(samples)):
            centred = _mask_ended(
                config, samples[step, column] - origin - mean_offset, step, length
            )
            samples[step, column] = centred
            squares = fma(centred, centred, squares)
        deviation = sqrt(squares / length)
        scale = where(deviation < MIN_EPISODE_DEVIATION, 0, 1 / deviation)
        for step in range(len(samples)):
            samples[step, column] *= scale

        delta = origin + mean_offset - mean[column]
        mean[column] += delta / (episode_count + 1)
        squared_delta = delta * (origin + mean_offset - mean[column])
        variance[column] += (squared_delta - variance[column]) / (episode_count + 1)


@inline
def _train_raw(
    config: EstimatorConfig,
    weights: View,
    samples: View,
    length: Vector,
    c: View,
    workspace: EstimatorWorkspace,
) -> tuple[Vector, Vector]:
    """Algorithm 1: learn from each step, then evaluate Ĝ(c). Return Σ Ĝ(c) and the summed loss."""
    baseline = loss = splat(0)
    learning_rate = splat(config.learning_rate)
    for step in range(len(samples)):
        _write_default_input(config, samples, step, c)
        sample = slice_view(samples, step, 1)
        loss += _descend_gradient(config, weights, sample, length - step, learning_rate, workspace)
        estimate = forward(weights, c, lanes(workspace.hidden)[0])
        baseline += _mask_ended(config, estimate, step, length)
    return baseline, loss


@inline
def _train_standardised(
    config: EstimatorConfig,
    weights: View,
    statistics: View,
    episode_count: int,
    samples: View,
    length: Vector,
    c: View,
    workspace: EstimatorWorkspace,
) -> tuple[Vector, Vector]:
    """Algorithm 2: evaluate Ĝ(c) with the running `statistics`, then learn from the episode.

    Return Σ Ĝ(c) and the summed loss.
    """
    step_count, input_count = len(samples), len(c)
    mean = slice_view(statistics, 0, input_count + 1)
    variance = slice_view(statistics, input_count + 1, input_count + 1)
    is_c_constant = config.default_input != DefaultInput.IDLE
    baseline = loss = splat(0)
    for step in range(1 if is_c_constant else step_count):
        _write_default_input(config, samples, step, c)
        for index in range(input_count):
            c[index] = (c[index] - mean[index]) / _compute_deviation(variance[index])
        output = forward(weights, c, lanes(workspace.hidden)[0])
        estimate = fma(output, _compute_deviation(variance[input_count]), mean[input_count])
        baseline += _mask_ended(config, estimate, step, length)
    _standardise_samples(config, samples, length, mean, variance, episode_count)
    batch_size = step_count if config.is_minibatch else 1
    learning_rate = splat(config.learning_rate / batch_size)
    if config.is_minibatch and config.can_terminate:
        learning_rate = config.learning_rate / length
    for step in range(0, step_count, batch_size):
        batch = slice_view(samples, step, batch_size)
        loss += _descend_gradient(config, weights, batch, length - step, learning_rate, workspace)
    return baseline * length if is_c_constant else baseline, loss


@inline
def _load_samples(
    config: EstimatorConfig,
    trajectories: Trajectories,
    block: int,
    agent: int,
    length: Vector,
    samples: View,
) -> None:
    """Fill `samples`, [step, column], with one agent's observation, its action, and G."""
    for step in range(len(samples)):
        sample = samples[step]
        observation = lanes(trajectories.observations)[block, step, agent]
        action = lanes(trajectories.actions)[block, step, agent]
        for index in range(len(observation)):
            sample[index] = _mask_ended(config, observation[index], step, length)
        for index in range(config.action_input_count):
            value = where(action[0] == index, 1, 0) if config.is_discrete else action[index]
            sample[len(observation) + index] = _mask_ended(config, value, step, length)
        sample[len(sample) - 1] = lanes(trajectories.step_scores)[block, step]


@stage
def train_estimators(
    episode_count: int,
    _: int,
    config: EstimatorConfig,
    trajectories: Trajectories,
    estimators: Array,
    workspace: EstimatorWorkspace,
    losses: Array,
    baselines: Array,
) -> None:
    """Train each estimator on its episode in `trajectories`, by the algorithm of `config`.

    `estimators` is [block, agent, value, lane], and each has seen `episode_count` episodes.
    `losses` receives the mean loss per step and `baselines` Σ Ĝ(c), both [block, agent, lane].
    `workspace` is overwritten.
    """
    step_count, input_count = trajectories.step_scores.shape[1], workspace.samples.shape[1] - 1
    samples = slice_view(lanes(workspace.samples), 0, step_count)
    c = slice_view(lanes(workspace.samples)[step_count], 0, input_count)
    statistic_count = 2 * (input_count + 1)
    for block in range(len(baselines)):
        length = lanes(trajectories.lengths)[block]
        for agent in range(baselines.shape[1]):
            estimator = lanes(estimators)[block, agent]
            weights = slice_view(estimator, 0, len(estimator) - statistic_count)
            statistics = slice_view(estimator, len(weights), statistic_count)
            _load_samples(config, trajectories, block, agent, length, samples)
            if config.is_standardised:
                baseline, loss = _train_standardised(
                    config, weights, statistics, episode_count, samples, length, c, workspace
                )
            else:
                baseline, loss = _train_raw(config, weights, samples, length, c, workspace)
            lanes(baselines)[block, agent] = baseline
            lanes(losses)[block, agent] = loss / length


@stage
def subtract_baselines(_: int, __: int, scores: Array, step_weight: float, fitness: Array) -> None:
    """Replace each Σ Ĝ(c) in `fitness` by score − `step_weight` × Σ Ĝ(c), eq. 2.

    `scores` is [block, lane], and `fitness` is [block, agent, lane].
    """
    for block in range(len(fitness)):
        for agent in range(fitness.shape[1]):
            baseline = lanes(fitness)[block, agent]
            lanes(fitness)[block, agent] = fma(baseline, -step_weight, lanes(scores)[block])
