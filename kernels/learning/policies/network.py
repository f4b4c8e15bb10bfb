"""A multilayer perceptron from an agent's observation to its action.

With mirrors, the network is evaluated on every symmetric image of its inputs. Each evaluation
gives an action and a selection logit, and the action with the largest logit is mapped back. What is
learned in one situation then applies to all of its images.
"""

from typing import NamedTuple

from ...runtime.compiler import inline
from ...runtime.lanes import Array, View, lanes, slice_view
from ...runtime.memory_intrinsics import align_stack
from ...runtime.stages import stage
from ...runtime.vector import maximum, splat, sqrt, where
from ..network import apply_linear_layer, tanh
from ..trajectories import get_recorded_step

_LOWEST_LOGIT = -3e38


class PolicyNetwork(NamedTuple):
    """The networks of a batch of teams. The ints and bools are compile-time constants."""

    weights: Array  # [block, policy, weight, lane]: one policy for each agent, or one for all
    hidden_sizes: Array  # [layer]
    action_bounds: Array  # [agent]: the largest magnitude of a continuous action's components
    signal_scales: Array  # [group]: the factor on each group's sum in `_scale_signals`
    image_indices: Array  # [image, input]: the feature that each input of an image is taken from
    image_input_signs: Array  # [image, input]
    image_action_signs: Array  # [image, component]
    previous_actions: Array  # [agent, output, lane]: in [−1, 1], or one-hot
    features: Array  # [(original, image), input, lane]: workspace
    activations: Array  # [unit, lane]: workspace for every hidden layer
    outputs: Array  # [image, output, lane]: workspace, with one image if there are no mirrors
    static_input_count: int  # 0 if the size is read from the arrays at run time
    static_hidden_size: int  # of a single hidden layer; likewise 0
    action_output_count: int  # a continuous action's components, or the discrete choices
    group_count: int  # of the observation's groups of signals; 0 leaves them unscaled
    image_count: int  # 0 without mirrors
    is_discrete: bool
    uses_relu: bool
    has_memory: bool  # whether the previous action is an input


@inline
def _scale_signals(network: PolicyNetwork, observation: View, features: View) -> None:
    """Write 2·sqrt(signal / its group's sum) for each signal, then one value in (−4, 4) per sum."""
    group_size = len(observation) // network.group_count
    for group in range(network.group_count):
        first, total = group * group_size, splat(0)
        for index in range(first, first + group_size):
            total += maximum(observation[index], 0)
        total += 1e-9
        for index in range(first, first + group_size):
            features[index] = 2 * sqrt(maximum(observation[index], 0) / total)
        fourth_root = sqrt(sqrt(total * network.signal_scales[group]))
        features[len(observation) + group] = 4 * (fourth_root - 1) / (fourth_root + 1)


@inline
def _compute_features(network: PolicyNetwork, observation: View, agent: int, step: int) -> View:
    input_count = network.static_input_count or network.features.shape[1]
    memory_size = network.action_output_count if network.has_memory else 0
    # With a static input count, this length is a constant, and the loops over it unroll.
    observation = slice_view(observation, 0, input_count - network.group_count - memory_size)
    if not (network.group_count or network.has_memory):
        return observation
    features = slice_view(lanes(network.features)[0], 0, input_count)
    if network.group_count:
        _scale_signals(network, observation, features)
    else:
        for index in range(len(observation)):
            features[index] = observation[index]
    for index in range(memory_size):
        previous = lanes(network.previous_actions)[agent, index] if step else splat(0)
        features[input_count - memory_size + index] = previous
    return features


@inline
def _compute_outputs(network: PolicyNetwork, weights: View, inputs: View, image: int) -> View:
    """Return the linear outputs of `image`: the action's, then any selection logit."""
    activations, first_weight, first_unit = lanes(network.activations), 0, 0
    for depth in range(1 if network.static_hidden_size else len(network.hidden_sizes)):
        hidden_size = network.static_hidden_size or network.hidden_sizes[depth]
        hidden = slice_view(activations, first_unit, hidden_size)
        apply_linear_layer(
            slice_view(weights, first_weight, len(weights) - first_weight), inputs, hidden
        )
        for unit in range(hidden_size):
            hidden[unit] = maximum(hidden[unit], 0) if network.uses_relu else tanh(hidden[unit])
        first_weight += hidden_size * (len(inputs) + 1)
        first_unit += hidden_size
        inputs = hidden
    output_count = network.action_output_count + (network.image_count > 0)
    outputs = slice_view(lanes(network.outputs)[image], 0, output_count)
    apply_linear_layer(
        slice_view(weights, first_weight, len(weights) - first_weight), inputs, outputs
    )
    return outputs


@inline
def _select_image(network: PolicyNetwork, weights: View, features: View, action: View) -> None:
    """Write the outputs of the image with the largest logit to `action`. The first wins a tie."""
    inputs = slice_view(lanes(network.features)[1], 0, len(features))
    for image in range(network.image_count):
        for index in range(len(inputs)):
            feature = features[network.image_indices[image, index]]
            inputs[index] = feature * network.image_input_signs[image, index]
        _compute_outputs(network, weights, inputs, image)
    for component in range(network.action_output_count):
        best_output, best_logit = splat(0), splat(_LOWEST_LOGIT)
        for image in range(network.image_count):
            outputs = lanes(network.outputs)[image]
            output = outputs[component] * network.image_action_signs[image, component]
            logit = outputs[network.action_output_count]
            best_output = where(logit > best_logit, output, best_output)
            best_logit = maximum(logit, best_logit)
        action[component] = best_output


@inline
def _select_discrete_action(network: PolicyNetwork, logits: View, agent: int, action: View) -> None:
    """Write the index of the largest of `logits` to `action`. The first wins a tie."""
    best_choice, best_logit = splat(0), splat(_LOWEST_LOGIT)
    for choice in range(network.action_output_count):
        best_choice = where(logits[choice] > best_logit, choice, best_choice)
        best_logit = maximum(logits[choice], best_logit)
    action[0] = best_choice
    if network.has_memory:
        for choice in range(network.action_output_count):
            lanes(network.previous_actions)[agent, choice] = where(best_choice == choice, 1, 0)


@inline
def _squash_actions(network: PolicyNetwork, actions: View) -> None:
    """Replace the linear outputs in `actions`, [agent, component], by bound × tanh(output)."""
    for agent in range(len(actions)):
        for component in range(network.action_output_count):
            unit_action = tanh(actions[agent, component])
            actions[agent, component] = unit_action * network.action_bounds[agent]
            if network.has_memory:
                lanes(network.previous_actions)[agent, component] = unit_action


@stage
def compute_actions(
    block: int, step: int, network: PolicyNetwork, observation_history: Array, action_history: Array
) -> None:
    """Evaluate `network` for every agent at `block` and `step`.

    `observation_history` is `Trajectories.observations`, and the result is written to
    `action_history`, which is `Trajectories.actions`.
    """
    align_stack()
    observations = get_recorded_step(observation_history, block, step)
    actions, policies = (
        get_recorded_step(action_history, block, step),
        lanes(network.weights)[block],
    )
    for index in range(len(actions)):
        # The order alternates between steps, so that the last policies are still in the CPU cache.
        agent = len(actions) - 1 - index if step & 1 else index
        weights = policies[min(agent, len(policies) - 1)]
        features = _compute_features(network, observations[agent], agent, step)
        if network.image_count:
            _select_image(network, weights, features, actions[agent])
            continue
        outputs = _compute_outputs(network, weights, features, 0)
        if network.is_discrete:
            _select_discrete_action(network, outputs, agent, actions[agent])
        else:
            for component in range(network.action_output_count):
                actions[agent, component] = outputs[component]
    if not network.is_discrete:
        _squash_actions(network, actions)
