"""The network's tanh approximation, forward pass and backward pass."""

import numpy as np
import pytest
import reference
from numba import njit

from mal_kernels.learning.network import backward, count_network_weights, forward, tanh
from mal_kernels.runtime.lanes import allocate_vectors, from_lanes, lanes, to_lanes
from mal_kernels.runtime.vector import LANES


@njit
def _apply_tanh(values):
    for index in range(len(values)):
        lanes(values)[index] = tanh(lanes(values)[index])


@njit
def _run_forward_and_backward(weights, inputs, activations, outputs, errors, gradient):
    for sample in range(len(inputs)):
        lanes(outputs)[sample] = forward(
            lanes(weights), lanes(inputs)[sample], lanes(activations)[sample]
        )
    backward(
        lanes(weights),
        lanes(inputs),
        inputs.shape[1],
        lanes(activations),
        lanes(errors),
        lanes(gradient),
    )


@pytest.mark.slow
def test_tanh_error_is_below_1e_6_and_magnitude_is_at_most_one():
    # Every float32 from 2 to 16, where tanh saturates, and every 64th float32 elsewhere.
    dense_patterns = np.arange(0x40000000, 0x41800000, dtype=np.uint32)
    sparse_patterns = np.arange(0, 0x7F800001, 64, dtype=np.uint32)
    sparse_patterns = np.resize(sparse_patterns[::-1], len(sparse_patterns) // 16 * 16)
    for sign in 1, -1:
        for bit_patterns in dense_patterns, sparse_patterns:
            inputs = sign * bit_patterns.view(np.float32).reshape(-1, LANES)
            outputs = inputs.copy()
            _apply_tanh(outputs)
            assert abs(outputs - np.tanh(inputs, dtype=float)).max() < 1e-6
            assert abs(outputs).max() <= 1


@pytest.mark.parametrize(
    "input_count, hidden_count, sample_count",
    [(2, 1, 1), (10, 16, 5), (4, 7, 3), (6, 13, 2), (1, 1, 1), (11, 16, 5), (5, 7, 3)],
)
def test_backward_matches_finite_difference_gradient(input_count, hidden_count, sample_count):
    rng = np.random.default_rng(hidden_count)
    team_count = 3
    parameter_count = count_network_weights(input_count, hidden_count)
    weights = rng.normal(0, 0.5, (team_count, parameter_count)).astype(np.float32)
    inputs = rng.normal(size=(team_count, sample_count, input_count)).astype(np.float32)
    errors = rng.normal(size=(team_count, sample_count)).astype(np.float32)
    outputs, gradient = allocate_vectors(1, sample_count), allocate_vectors(1, parameter_count)
    _run_forward_and_backward(
        to_lanes(weights)[0],
        to_lanes(inputs)[0],
        allocate_vectors(sample_count, hidden_count),
        outputs[0],
        to_lanes(errors)[0],
        gradient[0],
    )

    def compute_reference_outputs(team, team_weights):
        return np.array(
            [
                reference.evaluate_network(team_weights, sample, hidden_count)[0]
                for sample in inputs[team]
            ]
        )

    for team, team_weights in enumerate(weights.astype(float)):
        expected_outputs = compute_reference_outputs(team, team_weights)
        expected_gradient = []
        for perturbation in 1e-6 * np.eye(parameter_count):
            upper_outputs = compute_reference_outputs(team, team_weights + perturbation)
            lower_outputs = compute_reference_outputs(team, team_weights - perturbation)
            expected_gradient.append((upper_outputs - lower_outputs) @ errors[team] / 2e-6)
        actual_outputs = from_lanes(outputs, team_count)[team]
        actual_gradient = from_lanes(gradient, team_count)[team]
        np.testing.assert_allclose(actual_outputs, expected_outputs, atol=1e-5)
        np.testing.assert_allclose(actual_gradient, expected_gradient, atol=2e-5)
