"""A linear model of a rover's observation and action, fitted by recursive least squares."""

from typing import NamedTuple

from ....runtime.compiler import inline
from ....runtime.lanes import Array, View, lanes, slice_view, sum_over_teams
from ....runtime.vector import fma, splat, sqrt, where
from ...arrays import POIS, ROVERS, X, Y
from ...sensors import sum_readings

BASIS_COUNT = 7  # A constant and six saturating functions of the summed POI readings.
# The basis functions, their products with each of two crowding terms, and five action features.
FEATURE_COUNT = 3 * BASIS_COUNT + 5
# The features, the error, and three padding rows for groups of four.
DESIGN_ROW_COUNT = FEATURE_COUNT + 4

_FORGETTING_FACTOR = 0.98
_RIDGE_COEFFICIENT = 0.005


class LinearModels(NamedTuple):
    """The learned state of all linear models, and scratch buffers for one model."""

    weights: Array  # [model, feature]
    gram_matrices: Array  # [model, feature, feature]: exponentially decayed, upper triangle only
    # [model, (POI, rover) channel]: 0 until the channel has a positive reading.
    sensor_scales: Array
    features: Array  # [feature, lane]: scratch buffer for one step
    # [DESIGN_ROW_COUNT, step, block, lane]: scratch buffer, summed over the rovers.
    design_matrix: Array
    partial_sums: Array  # [4, block, lane]: scratch buffer for sums over the steps
    normal_equations: Array  # [feature, feature + 1]: scratch buffer for the augmented matrix


@inline
def calibrate_scales(
    models: LinearModels, model_index: int, observations: View, rovers: range, team_count: int
) -> None:
    """Set each scale that is still 0 to mean(s^¼)⁴, over its channel's positive summed readings s.

    Args:
        models: Updated in place.
        model_index: The index of the model.
        observations: [block, step + 1, rover, channel, sector].
        rovers: The rovers that use the model.
        team_count: The number of lanes in use, over all blocks.
    """
    partial_sums = lanes(models.partial_sums)
    for channel in range(2):
        if models.sensor_scales[model_index, channel] == 0:
            for block in range(len(observations)):
                partial_sums[0, block] = partial_sums[1, block] = 0
                for step in range(1, len(observations[0])):
                    for rover in rovers:
                        signal = sum_readings(observations[block, step, rover, channel])
                        partial_sums[0, block] += sqrt(sqrt(signal))
                        partial_sums[1, block] += where(signal > 0, 1, 0)
            root_sum = sum_over_teams(partial_sums[0], team_count)
            positive_count = sum_over_teams(partial_sums[1], team_count)
            mean = root_sum / max(positive_count, 1.0)
            models.sensor_scales[model_index, channel] = (mean * mean) * (mean * mean)


@inline
def compute_features(
    models: LinearModels, model_index: int, observation: View, action: View, inverse_speed: float
) -> View:
    """Return one step's features, [feature], in a buffer that the next call overwrites.

    Args:
        models: Provides the sensor scales and the buffer.
        model_index: The index of the model.
        observation: [channel, sector]. The observation after `action`.
        action: (x, y). The commanded move.
        inverse_speed: 1 / the rover's maximum move length.
    """
    features = lanes(models.features)
    poi_signal, rover_signal = sum_readings(observation[POIS]), sum_readings(observation[ROVERS])
    half_saturation = models.sensor_scales[model_index, POIS] / 2 + 1e-30
    rover_scale = models.sensor_scales[model_index, ROVERS] + 1e-30
    mild_crowding = rover_signal / (rover_signal + 2 * rover_scale)
    severe_crowding = rover_signal / (rover_signal + 16 * rover_scale)
    for basis in range(BASIS_COUNT):
        basis_value = poi_signal / (poi_signal + half_saturation) if basis else splat(1)
        half_saturation *= 4 if basis else 1
        features[basis] = basis_value
        features[BASIS_COUNT + basis] = basis_value * mild_crowding
        features[2 * BASIS_COUNT + basis] = basis_value * severe_crowding
    x, y = action[X] * inverse_speed, action[Y] * inverse_speed
    offset = 3 * BASIS_COUNT
    features[offset], features[offset + 1] = x, y
    features[offset + 2], features[offset + 3] = x * x, y * y
    features[offset + 4] = sqrt(fma(x, x, y * y))
    return features


@inline
def _compute_gram_matrix(models: LinearModels, team_count: int) -> None:
    """Store the upper triangle of the design matrix's Gram matrix in `models.normal_equations`.

    Four independent accumulators hide the FMA latency.
    """
    design, partial_sums = lanes(models.design_matrix), lanes(models.partial_sums)
    for i in range(FEATURE_COUNT):
        for group_start in range(i, FEATURE_COUNT + 1, 4):
            group = slice_view(design, group_start, 4)
            for block in range(len(partial_sums[0])):
                sum0 = sum1 = sum2 = sum3 = splat(0)
                for step in range(len(design[0])):
                    value = design[i, step, block]
                    sum0 = fma(value, group[0, step, block], sum0)
                    sum1 = fma(value, group[1, step, block], sum1)
                    sum2 = fma(value, group[2, step, block], sum2)
                    sum3 = fma(value, group[3, step, block], sum3)
                partial_sums[0, block], partial_sums[1, block] = sum0, sum1
                partial_sums[2, block], partial_sums[3, block] = sum2, sum3
            for j in range(group_start, min(group_start + 4, FEATURE_COUNT + 1)):
                models.normal_equations[i, j] = sum_over_teams(
                    partial_sums[j - group_start], team_count
                )


@inline
def fit_linear_model(
    models: LinearModels, model_index: int, team_count: int, damping: float
) -> None:
    """Apply one recursive least-squares update, solved by Gaussian elimination.

    Args:
        models: Updated in place. `models.design_matrix` must hold the features and the errors.
        model_index: The index of the model.
        team_count: The number of lanes in use, over all blocks.
        damping: The extra weight of this generation's Gram matrix in the normal equations.
    """
    equations, moments = models.normal_equations, models.gram_matrices[model_index]
    _compute_gram_matrix(models, team_count)
    for i in range(FEATURE_COUNT):
        for j in range(i, FEATURE_COUNT):
            moments[i, j] = _FORGETTING_FACTOR * moments[i, j] + equations[i, j]
            equations[i, j] = damping * equations[i, j] + moments[i, j]
        equations[i, i] += _RIDGE_COEFFICIENT * equations[i, i] + 1e-3
    # Forward elimination. The matrix is symmetric, so the upper triangle suffices.
    for i in range(FEATURE_COUNT):
        for j in range(i + 1, FEATURE_COUNT):
            ratio = equations[i, j] / equations[i, i]
            for k in range(j, FEATURE_COUNT + 1):
                equations[j, k] -= ratio * equations[i, k]
    # Back substitution, which leaves the weight update in the last column.
    for i in range(FEATURE_COUNT - 1, -1, -1):
        for j in range(i + 1, FEATURE_COUNT):
            equations[i, FEATURE_COUNT] -= equations[i, j] * equations[j, FEATURE_COUNT]
        equations[i, FEATURE_COUNT] /= equations[i, i]
        models.weights[model_index, i] += equations[i, FEATURE_COUNT]
