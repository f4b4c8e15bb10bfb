"""Fully connected layers, and the network with one hidden tanh layer that estimates G.

The weights are a flat array: the bias and input weights of each hidden unit, followed by those of
each output unit. Each lane evaluates a separate network.
"""

from ..runtime.compiler import device_function, inline
from ..runtime.lanes import View, slice_view
from ..runtime.vector import Vector, clip, fma, splat


def count_network_weights(input_count: int, hidden_count: int) -> int:
    """Count the weights and biases for `input_count` inputs, `hidden_count` units and 1 output."""
    return hidden_count * (input_count + 1) + hidden_count + 1


@inline
def tanh(x: Vector) -> Vector:
    """Return tanh(`x`) within 1e-6, by a minimax rational function on [-8, 8]. NaN gives -1."""
    x = clip(x, -8, 8)
    square = x * x
    numerator = fma(fma(square + 258.331289, square, 11317.4025), square, 87562.4581)
    denominator = fma(fma(square, 0.0215118387, 20.8890464), square, 2085.07111)
    denominator = fma(fma(denominator, square, 40504.7975), square, 87562.4581)
    return x * numerator / denominator


@inline
def apply_linear_layer(weights: View, inputs: View, outputs: View) -> None:
    """Set each element of `outputs` to its unit's bias plus the weighted sum of `inputs`.

    `weights` has `len(inputs) + 1` consecutive elements per unit. Units are processed in groups of
    five and then two, because independent accumulators hide the FMA latency.
    """
    input_count, unit_count = len(inputs), len(outputs)
    stride = input_count + 1
    unit = 0
    while unit + 5 <= unit_count:
        group_weights = slice_view(weights, unit * stride, 5 * stride)
        sum0 = group_weights[0]
        sum1 = group_weights[stride]
        sum2 = group_weights[2 * stride]
        sum3 = group_weights[3 * stride]
        sum4 = group_weights[4 * stride]
        for i in range(input_count):
            sum0 = fma(group_weights[1 + i], inputs[i], sum0)
            sum1 = fma(group_weights[stride + 1 + i], inputs[i], sum1)
            sum2 = fma(group_weights[2 * stride + 1 + i], inputs[i], sum2)
            sum3 = fma(group_weights[3 * stride + 1 + i], inputs[i], sum3)
            sum4 = fma(group_weights[4 * stride + 1 + i], inputs[i], sum4)
        outputs[unit] = sum0
        outputs[unit + 1] = sum1
        outputs[unit + 2] = sum2
        outputs[unit + 3] = sum3
        outputs[unit + 4] = sum4
        unit += 5
    while unit < unit_count:
        next_unit = min(unit + 1, unit_count - 1)
        sum0, sum1 = weights[unit * stride], weights[next_unit * stride]
        for i in range(input_count):
            sum0 = fma(weights[unit * stride + 1 + i], inputs[i], sum0)
            sum1 = fma(weights[next_unit * stride + 1 + i], inputs[i], sum1)
        outputs[unit], outputs[next_unit] = sum0, sum1
        unit += 2


@inline
def forward(weights: View, inputs: View, activations: View) -> Vector:
    """Return the linear output for `weights` and `inputs`, and fill the hidden `activations`."""
    apply_linear_layer(weights, inputs, activations)
    output_offset = len(activations) * (len(inputs) + 1)
    output = weights[output_offset]
    for unit in range(len(activations)):
        activations[unit] = activation = tanh(activations[unit])
        output = fma(weights[output_offset + 1 + unit], activation, output)
    return output


@device_function
def backward(
    weights: View, inputs: View, input_count: int, activations: View, errors: View, gradient: View
) -> None:
    """Add Σ error · ∂output/∂weight, summed over the samples, to `gradient`.

    If `errors` is learning rate · (target − output) and `gradient` aliases `weights`, this is one
    step of gradient descent (eqs. 11, 12).

    Args:
        weights: [weight].
        inputs: [sample, column]. The first `input_count` columns are the network's inputs.
        input_count: The number of inputs of the network.
        activations: [sample, unit], from `forward`. Overwritten with the hidden units' deltas.
        errors: [sample].
        gradient: [weight]. Updated in place.
    """
    sample_count, unit_count = len(errors), len(activations[0])
    stride = input_count + 1
    output_offset = unit_count * stride
    for unit in range(unit_count):
        output_weight = weights[output_offset + 1 + unit]
        output_weight_gradient, bias_gradient = splat(0), splat(0)
        for sample in range(sample_count):
            activation = activations[sample, unit]
            delta = errors[sample] * output_weight * fma(0 - activation, activation, 1)
            output_weight_gradient = fma(errors[sample], activation, output_weight_gradient)
            bias_gradient += delta
            activations[sample, unit] = delta
        gradient[output_offset + 1 + unit] += output_weight_gradient
        gradient[unit * stride] += bias_gradient
    for sample in range(sample_count):
        gradient[output_offset] += errors[sample]
    # A tile of two units by two inputs updates four sums from four loads. With an odd count, the
    # last unit or input is paired with itself, and the same sum is stored twice.
    deltas = activations
    for unit in range(0, unit_count, 2):
        next_unit = min(unit + 1, unit_count - 1)
        row = slice_view(gradient, unit * stride + 1, input_count)
        next_row = slice_view(gradient, next_unit * stride + 1, input_count)
        for i in range(0, input_count, 2):
            j = min(i + 1, input_count - 1)
            sum0, sum1, sum2, sum3 = row[i], row[j], next_row[i], next_row[j]
            for sample in range(sample_count):
                sum0 = fma(deltas[sample, unit], inputs[sample, i], sum0)
                sum1 = fma(deltas[sample, unit], inputs[sample, j], sum1)
                sum2 = fma(deltas[sample, next_unit], inputs[sample, i], sum2)
                sum3 = fma(deltas[sample, next_unit], inputs[sample, j], sum3)
            row[i], row[j], next_row[i], next_row[j] = sum0, sum1, sum2, sum3
