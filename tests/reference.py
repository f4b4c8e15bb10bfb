"""Slow float64 reference implementations of the rover kernels. This module does not import mal.

`settings` is a RoverSettings. Unless a docstring says otherwise, `pois` is
[poi, (x, y, value, coupling)], `paths` is [rover, step + 1, (x, y)], `rover` is an index, and
`heading` is a complex number of modulus 1.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np


def find_sector(dx, dy, sector_count):
    """Return the index of the sector that contains the offset (`dx`, `dy`).

    A boundary belongs to the sector nearer to +x, and the x axis to the sector above it.
    """
    angle_in_sectors = round(math.atan2(abs(dy), dx + 0.0) / (2 * math.pi) * sector_count, 12)
    upper_sector = max(math.ceil(angle_in_sectors) - 1, 0)
    return upper_sector if dy >= 0 else sector_count - 1 - upper_sector


def _find_sensor_sector(settings, offset, heading):
    """Return the sector of the complex `offset`, in the sensors' frame of reference."""
    direction = offset / heading if settings.frame == "heading" else offset
    return find_sector(direction.real, direction.imag, settings.sectors)


def compute_sensors(settings, pois, positions, rover, heading):
    """Return the POI sensors of `rover`, followed by its rover sensors.

    `pois` is [poi, (x, y, value)], and `positions` is [rover, (x, y)].
    """
    sensors = np.zeros((2, settings.sectors))
    other_rovers = [(*position, 1) for index, position in enumerate(positions) if index != rover]
    for channel, points in enumerate([pois, other_rovers]):
        for x, y, value in points:
            offset = complex(x - positions[rover][0], y - positions[rover][1])
            signal = value / max(abs(offset), settings.min_distance) ** 2
            sensors[channel, _find_sensor_sector(settings, offset, heading)] += signal
    return sensors.ravel()


def evaluate_network(weights, inputs, hidden_size):
    """Return the linear outputs for `inputs` of a network with `hidden_size` tanh units.

    `weights` is flat, with one row per unit that starts with the bias.
    """
    hidden_weights = weights[: hidden_size * (len(inputs) + 1)].reshape(hidden_size, -1)
    output_weights = weights[hidden_weights.size :].reshape(-1, hidden_size + 1)
    return output_weights @ np.r_[1, np.tanh(hidden_weights @ np.r_[1, inputs])]


def compute_network_gradient(weights, inputs, hidden_size):
    """Return the gradient of a single-output network at `inputs` with respect to `weights`."""
    hidden_weights = weights[: hidden_size * (len(inputs) + 1)].reshape(hidden_size, -1)
    activations = np.tanh(hidden_weights @ np.r_[1, inputs])
    hidden_gradient = np.outer(weights[-hidden_size:] * (1 - activations**2), np.r_[1, inputs])
    return np.r_[hidden_gradient.ravel(), 1, activations]


def apply_action(settings, position, heading, action):
    """Return the `position` (x, y) and `heading` of a rover after `action` (x, y)."""
    displacement = complex(*action)
    if settings.frame == "heading":
        displacement *= heading
        heading = displacement / abs(displacement) if displacement else heading
    upper_bounds = [settings.size, settings.height or settings.size]
    return np.clip(position + [displacement.real, displacement.imag], 0, upper_bounds), heading


def compute_poi_scores(settings, pois, paths):
    """Return the scores [poi, step] that `paths` obtain from `pois`."""
    exponent = {"inverse-square": 2, "inverse": 1, "binary": 0}[settings.poi_score]
    scores = np.zeros((len(pois), np.shape(paths)[1] - 1))
    for poi_index, (x, y, value, coupling) in enumerate(pois):
        for step in range(scores.shape[1]):
            distances = sorted(math.dist(path[step + 1], (x, y)) for path in paths)
            nearest = distances[: int(coupling)]
            if len(nearest) == coupling and nearest[-1] < (settings.radius or math.inf):
                scores[poi_index, step] = value / np.mean(
                    [max(distance, settings.min_distance) ** exponent for distance in nearest]
                )
    return scores


def compute_score(settings, pois, paths):
    """Return the episode's G for `paths` and `pois`."""
    scores = compute_poi_scores(settings, pois, paths)
    totals = {"sum": scores.sum(1), "best": scores.max(1), "final": scores[:, -1]}
    return totals[settings.over_time].sum()


def compute_difference(settings, pois, paths, rover):
    """Return D of `rover`: G minus G with the rover removed, or fixed at its start."""
    counterfactual_paths = np.delete(paths, rover, 0)
    if settings.counterfactual == "stay":
        stationary_path = np.broadcast_to(paths[rover, 0], paths[:1].shape)
        counterfactual_paths = np.concatenate([counterfactual_paths, stationary_path])
    return compute_score(settings, pois, paths) - compute_score(
        settings, pois, counterfactual_paths
    )


def compute_dpp(settings, pois, paths, rover, tolerance=0.0):
    """Return D++ of `rover`. A gain from copies of it must exceed D by more than `tolerance`."""
    difference_reward = compute_difference(settings, pois, paths, rover)
    team_score = compute_score(settings, pois, paths)
    gains = []
    for copy_count in range(1, len(paths)):
        extended_paths = np.concatenate([paths, paths[[rover] * copy_count]])
        gains.append((compute_score(settings, pois, extended_paths) - team_score) / copy_count)
    if not gains or gains[-1] <= difference_reward + tolerance:
        return difference_reward
    return next(gain for gain in gains if gain > difference_reward + tolerance)


# Reward name: a function that returns the fitness of one rover.
EXACT_REWARDS = {
    "global": lambda settings, pois, paths, rover: compute_score(settings, pois, paths),
    "difference": compute_difference,
    "dpp": compute_dpp,
    "local": lambda settings, pois, paths, rover: compute_score(settings, pois, paths[[rover]]),
}


def _build_direct_paths(settings, poi, starts, max_travel):
    """Return the fastest paths from `starts` to `poi`.

    `max_travel` is the distance that a rover can cover along one axis, [..., step + 1, 1].
    """
    offsets = (poi[:2] - starts)[:, None]
    if settings.frame == "world":
        return starts[:, None] + np.clip(offsets, -max_travel, max_travel)
    distances = np.maximum(np.linalg.norm(offsets, axis=-1, keepdims=True), 1e-30)
    return starts[:, None] + offsets * np.minimum(math.sqrt(2) * max_travel / distances, 1)


def compute_ceiling(settings, pois, starts):
    """Return the upper bound on G in which all rovers go from `starts` to every POI at once."""
    max_travel = settings.max_move * np.arange(settings.steps + 1)[:, None]
    return sum(
        compute_score(settings, [poi], _build_direct_paths(settings, poi, starts, max_travel))
        for poi in pois
    )


# Task variants: sensor modes, harvesting, and attributes per POI and per rover. In this section,
# `pois` and `rovers` are lists of tuples with the fields of VariantPoi and VariantRover.


class VariantPoi(NamedTuple):
    x: float
    y: float
    value: float
    coupling: int
    radius: float
    is_hidden: bool


class VariantRover(NamedTuple):
    speed: float
    sensor_range: float
    is_scout: bool


def find_observer_distances(poi, rovers, positions):
    """Return the distances of the `rovers` at `positions` that score `poi`; [] if too few do."""
    poi = VariantPoi(*poi)
    distances = [
        math.dist(position, (poi.x, poi.y))
        for position, rover in zip(positions, rovers, strict=True)
        if not VariantRover(*rover).is_scout
    ]
    distances = sorted(distance for distance in distances if distance < poi.radius)
    return distances[: poi.coupling] if len(distances) >= poi.coupling else []


def compute_variant_sensors(settings, pois, rovers, paths, rover, heading):
    """Return the sensors [channel, sector] of `rover` at the end of `paths`.

    The channels are POIs, rovers and, if there are any, scouts.
    """
    rovers = [VariantRover(*attributes) for attributes in rovers]
    points = []  # (channel, position, value)
    for poi in map(VariantPoi._make, pois):
        is_visible = rovers[rover].is_scout or not poi.is_hidden
        is_harvested = settings.harvest and any(
            find_observer_distances(poi, rovers, positions)
            for positions in paths.swapaxes(0, 1)[1:]
        )
        if is_visible and not is_harvested:
            points.append((0, (poi.x, poi.y), poi.value))
    for index, path in enumerate(paths):
        if index != rover:
            points.append((2 if rovers[index].is_scout else 1, path[-1], 1))

    signals_by_sensor = {}
    for channel, position, value in points:
        offset = complex(*(np.array(position) - paths[rover, -1]))
        if abs(offset) <= rovers[rover].sensor_range:
            sensor_index = channel, _find_sensor_sector(settings, offset, heading)
            signal = value / max(abs(offset), settings.min_distance) ** 2
            signals_by_sensor.setdefault(sensor_index, []).append(signal)

    channel_count = 3 if any(attributes.is_scout for attributes in rovers) else 2
    sensors = np.full((channel_count, settings.sectors), float(settings.empty_sector))
    reduce_signals = {"sum": sum, "mean": np.mean, "closest": max}[settings.sensor]
    for sensor_index, signals in signals_by_sensor.items():
        sensors[sensor_index] = reduce_signals(signals)
    return sensors


def compute_variant_g(settings, pois, rovers, paths, can_harvest=True):
    """Return G [step] of `paths`. If `can_harvest` is false, `settings.harvest` is ignored."""
    g = np.zeros(paths.shape[1] - 1)
    for poi in map(VariantPoi._make, pois):
        for step in range(len(g)):
            if distances := find_observer_distances(poi, rovers, paths[:, step + 1]):
                g[step] += poi.value / np.mean(np.maximum(distances, settings.min_distance) ** 2)
                if settings.harvest and can_harvest:
                    break
    return g


def compute_variant_rewards(settings, pois, rovers, paths):
    """Return {reward name: fitness [rover]} of `paths` for difference, dpp and local."""

    def score_team(rover_indices, team_paths=paths):
        team = [rovers[index] for index in rover_indices]
        return compute_variant_g(settings, pois, team, team_paths[rover_indices]).sum()

    all_indices = list(range(len(rovers)))
    team_score = score_team(all_indices)
    rewards = []
    for rover in all_indices:
        if settings.counterfactual == "stay":
            counterfactual_paths = paths.copy()
            counterfactual_paths[rover] = paths[rover, 0]
            difference_reward = team_score - score_team(all_indices, counterfactual_paths)
        else:
            difference_reward = team_score - score_team(np.delete(all_indices, rover))
        gains = [
            (score_team(all_indices + [rover] * copy_count) - team_score) / copy_count
            for copy_count in range(1, len(rovers))
        ]
        dpp_reward = difference_reward
        if gains[-1] > difference_reward + 1e-9:
            dpp_reward = next(gain for gain in gains if gain > difference_reward + 1e-9)
        rewards.append((difference_reward, dpp_reward, score_team([rover])))
    return dict(zip(("difference", "dpp", "local"), np.array(rewards).T, strict=True))


def compute_variant_ceiling(settings, pois, rovers, starts):
    """Return the upper bound on G in which all `rovers` go from `starts` to every POI at once."""
    speeds = np.array([VariantRover(*rover).speed for rover in rovers])
    max_travel = speeds[:, None, None] * np.arange(settings.steps + 1)[:, None]
    total = 0.0
    for poi in pois:
        paths = _build_direct_paths(settings, poi, starts, max_travel)
        g = compute_variant_g(settings, [poi], rovers, paths, can_harvest=False)
        total += g.max() if settings.harvest else g.sum()
    return total


# Learned rewards and policies.


def train_estimator(settings, reward, estimator, inputs, g, episode_count):
    """Evaluate and train one policy's estimator of G on one episode.

    Args:
        settings: The run's settings.
        reward: "approx", "approx-std" or "approx-std-minibatch".
        estimator: A flat array of the weights, then the running means and variances of the inputs
            and of G.
        inputs: [step, sensors + action].
        g: [step].
        episode_count: The number of episodes already in the running statistics.

    Returns:
        Σ Ĝ(c) over the default inputs c, the mean loss, and the updated estimator.
    """
    hidden_size, column_count = settings.estimator_hidden, inputs.shape[1] + 1
    weights = estimator[: -2 * column_count]
    mean, variance = estimator[-2 * column_count :].reshape(2, -1)
    default_inputs = np.zeros_like(inputs)
    if settings.default_input != "zero":
        is_idle = settings.default_input == "idle"
        default_inputs[:, :-2] = inputs[:, :-2] if is_idle else inputs[0, :-2]
    errors = []

    def compute_update(weights, step_inputs, target):
        errors.append(target - evaluate_network(weights, step_inputs, hidden_size)[0])
        return errors[-1] * compute_network_gradient(weights, step_inputs, hidden_size)

    baseline = 0.0
    if reward == "approx":
        for step_inputs, target, default_input in zip(inputs, g, default_inputs, strict=True):
            update = compute_update(weights, step_inputs, target)
            weights = weights + settings.learning_rate * update
            baseline += evaluate_network(weights, default_input, hidden_size)[0]
    else:
        std = np.sqrt(np.maximum(variance, 0))
        std[std < 1e-3] = 1
        for default_input in default_inputs:
            prediction = evaluate_network(
                weights, (default_input - mean[:-1]) / std[:-1], hidden_size
            )[0]
            baseline += prediction * std[-1] + mean[-1]
        samples = np.c_[inputs, g]
        batch_mean, batch_std = samples.mean(0), samples.std(0)
        standardised = (samples - batch_mean) / np.where(batch_std < 1e-4, np.inf, batch_std)
        if reward == "approx-std":
            for row in standardised:
                update = compute_update(weights, row[:-1], row[-1])
                weights = weights + settings.learning_rate * update
        else:
            updates = [compute_update(weights, row[:-1], row[-1]) for row in standardised]
            weights = weights + settings.minibatch_learning_rate * np.mean(updates, 0)
        # Eq. 8.
        mean_square = (episode_count * (variance + mean**2) + batch_mean**2) / (episode_count + 1)
        mean = (episode_count * mean + batch_mean) / (episode_count + 1)
        variance = mean_square - mean**2
    return baseline, np.mean(np.square(errors)) / 2, np.r_[weights, mean, variance]


def _centre_and_difference(array):
    """Centre `array` [team, step, ...] across teams, and subtract half of the previous step."""
    centred = array - array.mean(0)
    return centred - 0.5 * np.concatenate([0 * centred[:, :1], centred[:, :-1]], 1)


class Critic:
    """The critic of docs/rewards.md: a tile coding plus a linear model for every rover.

    Episode arrays are [team, rover, step, ...].
    """

    TILE_WIDTHS = [4, 2.5238, 1.5924, 1.0048, 0.634, 0.4]  # per tiling, in maximum moves
    TILING_COUNT = len(TILE_WIDTHS)
    TILE_COUNT = TILING_COUNT * 16 * 16
    FEATURE_COUNT = 26
    CROWDING_FEATURES = slice(7, 21)

    def __init__(self, settings):
        self.settings = settings
        rover_count = settings.rovers
        one_group = [list(range(rover_count))]
        singleton_groups = [[rover] for rover in range(rover_count)]
        # The rovers that share a linear model, and those whose predictions are summed.
        self.model_groups = one_group if settings.critic_shares == "model" else singleton_groups
        self.error_groups = singleton_groups if settings.critic_shares == "nothing" else one_group
        self.tile_values = np.zeros((rover_count, self.TILE_COUNT))
        self.tile_visits = np.zeros((rover_count, self.TILE_COUNT))
        self.weights = np.zeros((rover_count, self.FEATURE_COUNT))
        self.gram_matrices = np.zeros((rover_count, self.FEATURE_COUNT, self.FEATURE_COUNT))
        self.sensor_scales = np.zeros((rover_count, 2))
        self.residual_variance = np.zeros(rover_count)
        self.has_g_varied = np.zeros(settings.steps, bool)  # across teams, in any generation

    def compute_tile_indices(self, actions):
        """Return the active tiles [team, rover, step, tiling] of the cumulative `actions`."""
        moves = actions[..., 0] + 1j * actions[..., 1]
        if self.settings.frame == "heading":
            moves = moves * np.exp(1j * (np.angle(moves).cumsum(-1) - np.angle(moves)))
        positions = moves.cumsum(-1)[..., None] / self.TILE_WIDTHS
        tilings = np.arange(self.TILING_COUNT)
        x = np.round(positions.real + 0.618 * tilings - 0.2) % 16
        y = np.round(positions.imag + 0.414 * tilings + 0.1) % 16
        return (256 * tilings + 16 * x + y).astype(int)

    def compute_features(self, sensors, actions):
        """Return the linear model's features [team, rover, step, feature].

        The first nonzero `sensors` of a channel also set that channel's scale.
        """
        totals = np.maximum(sensors, 0).sum(-1)  # [team, rover, step, channel]
        for group, channel in itertools.product(self.model_groups, range(2)):
            signals = totals[:, group, :, channel]
            if not self.sensor_scales[group[0], channel] and signals.any():
                self.sensor_scales[group, channel] = (signals[signals > 0] ** 0.25).mean() ** 4
        poi_signal, rover_signal = totals[..., 0, None], totals[..., 1, None]
        poi_scale, rover_scale = self.sensor_scales.T[:, :, None, None] + 1e-30
        saturations = poi_signal / (poi_signal + poi_scale * 4.0 ** np.arange(6) / 2)
        basis = np.concatenate([np.ones_like(poi_signal), saturations], -1)
        crowding = [
            basis * rover_signal / (rover_signal + factor * rover_scale) for factor in (2, 16)
        ]
        action_lengths = np.linalg.norm(actions, axis=-1, keepdims=True)
        return np.concatenate([basis, *crowding, actions, actions**2, action_lengths], -1)

    def _compute_errors(self, g, predictions):
        """Return the centred errors [team, step] of one error group's summed `predictions`.

        A step in which G has never varied shares its error equally with the next in which it has.
        """
        errors = g - predictions.sum(1)
        errors -= errors.mean(0)
        for segment in np.split(errors, np.flatnonzero(self.has_g_varied[:-1]) + 1, 1):
            segment[:] = segment.mean(1, keepdims=True)
        return errors

    def _update_models(self, generation, error_group, features, errors):
        """Take a damped recursive least-squares step for the models of `error_group`."""
        model_groups = [group for group in self.model_groups if group[0] in error_group]
        for group in model_groups:
            # Separate models are updated in alternate generations.
            if len(self.model_groups) == 1 or (generation + group[0]) % 2 == 0:
                design = _centre_and_difference(features[:, group].sum(1))
                design = design.reshape(-1, self.FEATURE_COUNT)
                gram = 0.98 * self.gram_matrices[group[0]] + design.T @ design
                self.gram_matrices[group] = gram
                system = gram + (1 + 2.3 * (len(model_groups) - 1)) * design.T @ design
                system += np.diag(0.005 * np.diag(system) + 1e-3)
                self.weights[group] += np.linalg.solve(system, design.T @ errors.ravel())

    def _update_tiles(self, error_group, tile_indices, errors):
        """Move the visited tiles of `error_group` by their error over their recent visits."""
        tile_errors = errors.copy()
        tile_errors[:, :-1] -= 0.5 * errors[:, 1:]
        for rover in error_group:
            indices = tile_indices[:, rover].ravel()
            visits = np.bincount(indices, minlength=self.TILE_COUNT)
            totals = np.bincount(indices, tile_errors.repeat(self.TILING_COUNT), self.TILE_COUNT)
            self.tile_visits[rover] = 0.94 * self.tile_visits[rover] + visits
            self.tile_values[rover] += totals / (30 + self.tile_visits[rover] + 8 * visits)

    def __call__(self, generation, sensors, actions, g):
        """Return the fitness [team, rover] of one generation, and train on it.

        Args:
            generation: The generation's index.
            sensors: The readings after every move, [team, rover, step, channel, sector].
            actions: [team, rover, step, (x, y)].
            g: [team, step].
        """
        settings = self.settings
        actions = actions / settings.max_move
        tile_indices = self.compute_tile_indices(actions)
        features = self.compute_features(sensors, actions)
        active_tiles = np.arange(settings.rovers)[:, None, None], tile_indices
        model_terms = features * self.weights[:, None]
        predictions = model_terms.sum(-1) + self.tile_values[active_tiles].sum(-1)
        visit_fraction = (self.tile_visits / (self.tile_visits + 30))[active_tiles].mean((2, 3))
        exploration_scale = settings.critic_curiosity * (
            1 - (generation + 1) / settings.generations
        )
        fitness = predictions.sum(-1) + model_terms[..., self.CROWDING_FEATURES].sum((2, 3))
        self.has_g_varied |= np.ptp(g, axis=0) > 0

        for group in self.error_groups:
            errors = self._compute_errors(g, predictions[:, group])
            residuals = errors.sum(1)
            variance_change = residuals.var() - self.residual_variance[group]
            self.residual_variance[group] += variance_change / min(generation + 1, 10)
            residual_std = np.sqrt(self.residual_variance[group])
            fitness[:, group] += min(4 / settings.rovers, 1) * residuals[:, None]
            fitness[:, group] -= exploration_scale * residual_std * visit_fraction[:, group]
            errors = _centre_and_difference(errors)
            self._update_models(generation, group, features, errors)
            self._update_tiles(group, tile_indices, errors)
        return fitness


def _compute_policy_outputs(settings, weights, sensors, previous_action):
    """Return the policy network's linear outputs: x, y and, with mirrors, a selection logit."""
    activations = sensors.ravel()
    if settings.inputs == "scaled":
        totals = np.maximum(sensors, 0).sum(1) + 1e-9
        levels = np.tanh(np.log(totals * [0.3, 3, 3][: len(totals)]) / 8)
        root_fractions = np.sqrt(np.maximum(sensors, 0) / totals[:, None])
        activations = np.r_[2 * root_fractions.ravel(), 4 * levels]
    if settings.memory:
        activations = np.r_[activations, previous_action]
    remaining_weights = weights
    for layer_size in np.r_[settings.hidden, 3 if settings.mirrors else 2]:
        weight_count = layer_size * (len(activations) + 1)
        layer_weights, remaining_weights = np.split(remaining_weights, [weight_count])
        outputs = layer_weights.reshape(layer_size, -1) @ np.r_[1, activations]
        activations = np.maximum(outputs, 0) if settings.activation == "relu" else np.tanh(outputs)
    return outputs


def compute_policy_action(settings, weights, sensors, previous_action):
    """Return the action of the policy `weights` for `sensors` [channel, sector].

    The result and `previous_action` are (x, y), as fractions of the rover's speed.
    """
    if not settings.mirrors:
        return np.tanh(_compute_policy_outputs(settings, weights, sensors, previous_action))
    sector_centres = np.exp(2j * np.pi * (np.arange(settings.sectors) + 0.5) / settings.sectors)
    candidates = []  # (selection logit, action)
    for reflection in np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
        reflected_sectors = [
            find_sector(*reflection * (centre.real, centre.imag), settings.sectors)
            for centre in sector_centres
        ]
        x, y, selection_logit = _compute_policy_outputs(
            settings, weights, sensors[:, reflected_sectors], reflection * previous_action
        )
        candidates.append((selection_logit, np.tanh(reflection * (x, y))))
    return max(candidates, key=lambda candidate: candidate[0])[1]
