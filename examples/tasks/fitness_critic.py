# mal rovers train --preset tuned --generations 100 \
#   --reward examples/tasks/fitness_critic.py:fitness_critic
"""A fitness critic: a learned reward, which stores its arrays in `episodes.state`.

One network per rover predicts the episode's score from a single step's sensors and action. A
policy's fitness is the maximum prediction along its path. The parameters (`--param NAME=X`) are
hidden, buffer, batch, updates and rate.
"""

import numpy as np

WEIGHT_NAMES = "w1", "b1", "w2", "b2"


def initialise_state(state, rng, rover_count, input_size, hidden_size):
    """Add random weights, zero Adam moments and an empty replay buffer to the dict `state`."""
    state["w1"] = rng.normal(0, input_size**-0.5, (rover_count, input_size, hidden_size))
    state["b1"] = np.zeros((rover_count, 1, hidden_size))
    state["w2"] = rng.normal(0, hidden_size**-0.5, (rover_count, hidden_size, 1))
    state["b2"] = np.zeros((rover_count, 1, 1))
    for name in WEIGHT_NAMES:
        state[f"{name} moments"] = np.zeros((2, *state[name].shape))
    state["updates"] = 0
    state["buffer"] = np.zeros((rover_count, 0, input_size + 1), np.float32)  # inputs and target


def forward(state, inputs):
    """Return the predictions and hidden activations for `inputs` [rover, sample, input]."""
    hidden = np.tanh(inputs @ state["w1"] + state["b1"])
    return hidden @ state["w2"] + state["b2"], hidden


def compute_gradients(state, inputs, targets):
    """Return the gradients of half the mean squared error from `targets` [rover, sample, 1]."""
    predictions, hidden = forward(state, inputs)
    output_delta = (predictions - targets) / inputs.shape[1]
    hidden_delta = output_delta @ state["w2"].swapaxes(1, 2) * (1 - hidden**2)
    return {
        "w1": inputs.swapaxes(1, 2) @ hidden_delta,
        "b1": hidden_delta.sum(1, keepdims=True),
        "w2": hidden.swapaxes(1, 2) @ output_delta,
        "b2": output_delta.sum(1, keepdims=True),
    }


def apply_adam_step(state, gradients, learning_rate):
    """Update the weights in `state` from `gradients`, with beta1 = 0.9 and beta2 = 0.999."""
    state["updates"] = update_count = int(state["updates"]) + 1
    for name, gradient in gradients.items():
        first_moment, second_moment = state[f"{name} moments"]
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.001 * (gradient**2 - second_moment)
        denominator = np.sqrt(second_moment / (1 - 0.999**update_count)) + 1e-8
        state[name] -= learning_rate * first_moment / (1 - 0.9**update_count) / denominator


def fitness_critic(episodes):
    """Train the critics on `episodes`, and return the fitness [team, rover]."""
    state, params, rng = episodes.state, episodes.params, episodes.rng
    # Sensors and scores span orders of magnitude, so arcsinh compresses them.
    inputs = np.concatenate([np.arcsinh(episodes.sensors), episodes.actions], axis=-1)
    team_count, rover_count, step_count, input_size = inputs.shape
    inputs = inputs.swapaxes(0, 1).reshape(rover_count, team_count * step_count, input_size)
    targets = np.tile(np.arcsinh(episodes.scores).repeat(step_count)[:, None], (rover_count, 1, 1))
    if not state:
        initialise_state(state, rng, rover_count, input_size, params.get("hidden", 16))

    samples = np.concatenate([inputs, targets], axis=-1)
    buffer = np.concatenate([state["buffer"], samples], axis=1)
    state["buffer"] = buffer = buffer[:, -params.get("buffer", 30_000) :]
    for _ in range(params.get("updates", 10)):
        batch = buffer[:, rng.integers(buffer.shape[1], size=params.get("batch", 64))]
        gradients = compute_gradients(state, batch[..., :-1], batch[..., -1:])
        apply_adam_step(state, gradients, params.get("rate", 0.01))
    predictions, _ = forward(state, inputs)
    return predictions.reshape(rover_count, team_count, step_count).max(axis=-1).T
