"""One generation of the critic: predict G, compute the fitness, and train on the errors.

A pool is a set of rovers whose predicted contributions are summed to predict G. There is either one
pool for the team or one per rover.
"""

from math import isfinite, sqrt
from typing import NamedTuple

from ....runtime.compiler import device_function, inline
from ....runtime.lanes import Array, View, lanes, split_team_index, sum_over_teams
from ....runtime.stages import stage
from ....runtime.vector import LANES, fma, splat
from ...arrays import RoverEpisodes
from .linear_model import (
    BASIS_COUNT,
    FEATURE_COUNT,
    LinearModels,
    calibrate_scales,
    compute_features,
    fit_linear_model,
)
from .tile_coding import (
    TILING_COUNT,
    TileCodings,
    compute_cell_indices,
    compute_visit_fractions,
    fit_tile_coding,
    subtract_tile_predictions,
)

_ERROR_AUTOCORRELATION = 0.5  # The assumed AR(1) coefficient of consecutive steps' errors.
_RESIDUAL_GAIN = 4.0  # A rover's fitness includes min(gain / rover count, 1) of the residual.
_DAMPING_PER_MODEL = 2.3  # Added for each other linear model that is fitted to the same errors.
_MODEL_FIT_INTERVAL = 2  # Generations between fits of a per-rover model, which are expensive.
_VARIANCE_WINDOW = 10  # The time constant of the residual variance's average, in generations.


class CriticState(NamedTuple):
    """The critic's parameters, learned state and scratch buffers."""

    team_count: int
    generation_count: int
    curiosity: float  # the exploration bonus's initial coefficient
    uses_heading_frame: bool  # whether actions are in the frame of the rover's heading
    inverse_speeds: Array  # [rover]: 1 / maximum move length
    tiles: TileCodings
    models: LinearModels
    residual_variances: Array  # [pool]: moving average
    is_rewarded_step: Array  # [step]: whether G has ever differed between teams at the step
    errors: Array  # [pool, step, block, lane]: scratch buffer for G minus its prediction
    # [block, rover, lane]: scratch buffer, summed over the steps and tilings.
    visit_fraction_sums: Array
    residuals: Array  # [block, lane]: scratch buffer for one pool's errors, summed over the steps


@inline
def _get_member_range(group: int, group_count: int, member_count: int) -> range:
    """Return the members of `group`, a pool or a model. `group_count` is 1 or `member_count`."""
    return range(group * member_count // group_count, (group + 1) * member_count // group_count)


@inline
def _subtract_team_mean(values: View, team_count: int) -> None:
    mean = sum_over_teams(values, team_count) / team_count
    for block in range(len(values)):
        values[block] -= mean


@inline
def _whiten_series(series: View) -> None:
    """Subtract the AR(1) prediction from each step of `series`, [step, block]."""
    for step in range(len(series) - 1, 0, -1):
        for block in range(len(series[0])):
            series[step, block] -= series[step - 1, block] * _ERROR_AUTOCORRELATION


@inline
def _initialise_errors(
    critic: CriticState, step_scores: View, episode_scores: View, is_score_sum: bool
) -> None:
    """Set the errors to G minus team 0's G, and mark the steps at which it is non-zero.

    Unless `is_score_sum`, the episode's score is treated as a terminal reward.
    """
    errors = lanes(critic.errors)
    for step in range(len(critic.is_rewarded_step)):
        for block in range(len(step_scores)):
            terminal_reward = splat(0)
            if step == len(critic.is_rewarded_step) - 1:
                terminal_reward = episode_scores[block] - episode_scores[0, 0]
            for pool in range(len(errors)):
                if is_score_sum:
                    errors[pool, step, block] = step_scores[block, step] - step_scores[0, step, 0]
                else:
                    errors[pool, step, block] = terminal_reward
        for team in range(critic.team_count):
            block, lane = split_team_index(team)
            critic.is_rewarded_step[step] |= errors[0, step, block, lane] != 0


@device_function
def _predict_contributions(
    critic: CriticState, episodes: RoverEpisodes, rover: int, fitness: View
) -> None:
    """Subtract the predictions for `rover` from its pool's errors, and initialise its `fitness`."""
    models = critic.models
    inverse_speed = critic.inverse_speeds[rover]
    rover_count = len(critic.inverse_speeds)
    errors = lanes(critic.errors)[rover * len(critic.errors) // rover_count]
    model_index = rover * len(models.weights) // rover_count
    compute_visit_fractions(critic.tiles, rover)
    for block in range(len(fitness)):
        observations, actions = lanes(episodes.sensors)[block], lanes(episodes.actions)[block]
        total = splat(0)
        for step in range(len(errors)):
            observation, action = observations[step + 1, rover], actions[step, rover]
            features = compute_features(models, model_index, observation, action, inverse_speed)
            base_term = crowding_term = splat(0)
            for feature in range(FEATURE_COUNT):
                weight = models.weights[model_index, feature]
                if BASIS_COUNT <= feature < 3 * BASIS_COUNT:
                    crowding_term = fma(features[feature], weight, crowding_term)
                else:
                    base_term = fma(features[feature], weight, base_term)
            errors[step, block] -= base_term + crowding_term
            # Crowding counts twice, because it reduces another rover's contribution equally.
            total += fma(crowding_term, 2, base_term)
        fitness[block, rover] = total
        compute_cell_indices(critic.tiles, actions, rover, inverse_speed, critic.uses_heading_frame)
        for lane in range(min(LANES, critic.team_count - block * LANES)):
            tile_term, visit_fraction_sum = subtract_tile_predictions(
                critic.tiles, rover, block, lane, errors
            )
            fitness[block, rover, lane] += tile_term
            lanes(critic.visit_fraction_sums)[block, rover, lane] = visit_fraction_sum


@inline
def _redistribute_errors(critic: CriticState, errors: View) -> float:
    """Centre `errors`, [step, block], and average them over each interval up to a rewarded step.

    Store each team's summed error as its residual, and return the residuals' variance.
    """
    residuals = lanes(critic.residuals)
    for step in range(len(errors)):
        _subtract_team_mean(errors[step], critic.team_count)
    for block in range(len(errors[0])):
        total = interval_sum = splat(0)
        interval_start = 0
        for step in range(len(errors)):
            interval_sum += errors[step, block]
            if critic.is_rewarded_step[step] or step == len(errors) - 1:
                for interval_step in range(interval_start, step + 1):
                    errors[interval_step, block] = interval_sum / (step + 1 - interval_start)
                total += interval_sum
                interval_sum = splat(0)
                interval_start = step + 1
        residuals[block] = total
    variance = 0.0
    for team in range(critic.team_count):
        block, lane = split_team_index(team)
        variance += 1.0 * residuals[block, lane] * residuals[block, lane] / critic.team_count
    return variance


@device_function
def _train_linear_model(
    critic: CriticState, episodes: RoverEpisodes, model_index: int, errors: View
) -> None:
    """Regress the whitened `errors` on the summed features of the rovers of `model_index`."""
    models, design = critic.models, lanes(critic.models.design_matrix)
    for block in range(len(errors[0])):
        observations, actions = lanes(episodes.sensors)[block], lanes(episodes.actions)[block]
        for step in range(len(errors)):
            for feature in range(FEATURE_COUNT):
                design[feature, step, block] = 0
            design[FEATURE_COUNT, step, block] = errors[step, block]
            for rover in _get_member_range(
                model_index, len(models.weights), len(critic.inverse_speeds)
            ):
                observation, action = observations[step + 1, rover], actions[step, rover]
                inverse_speed = critic.inverse_speeds[rover]
                features = compute_features(models, model_index, observation, action, inverse_speed)
                for feature in range(FEATURE_COUNT):
                    design[feature, step, block] += features[feature]
    for feature in range(FEATURE_COUNT):
        for step in range(len(errors)):
            _subtract_team_mean(design[feature, step], critic.team_count)
        _whiten_series(design[feature])
    other_model_count = len(models.weights) // len(critic.errors) - 1
    fit_linear_model(
        models, model_index, critic.team_count, 1 + _DAMPING_PER_MODEL * other_model_count
    )


@device_function
def _train_tile_codings(critic: CriticState, actions: View, rovers: range, errors: View) -> None:
    """Fit the tile codings of `rovers` to the whitened `errors`, which are overwritten."""
    # Apply the whitening filter's transpose: a prediction also enters the next step's error.
    for step in range(len(errors) - 1):
        for block in range(len(errors[0])):
            errors[step, block] -= errors[step + 1, block] * _ERROR_AUTOCORRELATION
    for rover in rovers:
        inverse_speed = critic.inverse_speeds[rover]
        fit_tile_coding(
            critic.tiles,
            actions,
            rover,
            inverse_speed,
            critic.uses_heading_frame,
            critic.team_count,
            errors,
        )


@stage
def update_critic(
    iteration: int,
    entry: int,
    critic: CriticState,
    episodes: RoverEpisodes,
    step_scores: Array,
    episode_scores: Array,
    is_score_sum: bool,
    loss: Array,
    fitness: Array,
) -> None:
    """Compute every rover's fitness from `episodes`, then train `critic` on them.

    Args:
        iteration: The index of the generation.
        entry: Unused.
        critic: Updated in place.
        episodes: The observations and actions of every step.
        step_scores: [block, step, lane]. G at each step.
        episode_scores: [block, lane].
        is_score_sum: Whether an episode's score is the sum of its `step_scores`.
        loss: [block, rover, lane]. Receives half the squared residual of the rover's pool.
        fitness: [block, rover, lane]. Receives the fitness.
    """
    fitness_view, residuals = lanes(fitness), lanes(critic.residuals)
    rover_count, step_count = fitness.shape[1], len(critic.is_rewarded_step)
    pool_count, model_count = len(critic.errors), len(critic.models.weights)
    for model_index in range(model_count):
        rovers = _get_member_range(model_index, model_count, rover_count)
        calibrate_scales(
            critic.models, model_index, lanes(episodes.sensors), rovers, critic.team_count
        )
    _initialise_errors(critic, lanes(step_scores), lanes(episode_scores), is_score_sum)
    for rover in range(rover_count):
        _predict_contributions(critic, episodes, rover, fitness_view)
    for pool in range(pool_count):
        errors = lanes(critic.errors)[pool]
        rovers = _get_member_range(pool, pool_count, rover_count)
        variance = _redistribute_errors(critic, errors)
        if isfinite(variance):
            update_rate = 1 / min(iteration + 1, _VARIANCE_WINDOW)
            critic.residual_variances[pool] += (
                variance - critic.residual_variances[pool]
            ) * update_rate
        remaining_fraction = 1 - (iteration + 1) / critic.generation_count
        exploration_bonus_scale = (
            critic.curiosity
            * remaining_fraction
            * sqrt(critic.residual_variances[pool])
            / (TILING_COUNT * step_count)
        )
        for block in range(len(fitness_view)):
            for rover in rovers:
                residual_credit = residuals[block] * min(_RESIDUAL_GAIN / rover_count, 1.0)
                revisit_penalty = (
                    lanes(critic.visit_fraction_sums)[block, rover] * exploration_bonus_scale
                )
                fitness_view[block, rover] += residual_credit - revisit_penalty
                lanes(loss)[block, rover] = residuals[block] * residuals[block] * 0.5
        if isfinite(variance):
            _whiten_series(errors)
            for model_index in _get_member_range(pool, pool_count, model_count):
                if model_count == 1 or (iteration + model_index) % _MODEL_FIT_INTERVAL == 0:
                    _train_linear_model(critic, episodes, model_index, errors)
            _train_tile_codings(critic, lanes(episodes.actions), rovers, errors)
