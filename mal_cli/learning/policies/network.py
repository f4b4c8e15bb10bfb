"""The default policy: a multilayer perceptron."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...config.setting_field import parameter
from ...config.validators import CURRENT_DIRECTORY, Choice, Flag, IntRange, ListOf
from ...errors import InputError
from ..options import POLICY
from ..spec import Discrete, EnvironmentSpec
from .base import Policy

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Stage

    from ..environment import BatchedEnvironment

_MAX_LAYER_COUNT = 8

_SOURCE = '''def policy(weights, observation, previous_action):
    """Each unit has a row of weights: its bias, then one for each input."""
    inputs = observation
{features}
    def compute_outputs(activations):
        first = 0
        for size in {layer_sizes}:
            rows = weights[first : first + size * (len(activations) + 1)].reshape(size, -1)
            first, sums = first + rows.size, rows[:, 0] + rows[:, 1:] @ activations
            activations = {activation}
        return sums

{output}
'''
_SCALED_SOURCE = """    signals = np.maximum(observation, 0).reshape({group_count}, -1)
    totals = signals.sum(1) + 1e-9
    roots = (totals * {signal_scales}) ** 0.25
    inputs = np.append(2 * np.sqrt(signals / totals[:, None]), 4 * (roots - 1) / (roots + 1))
"""
_MEMORY_SOURCE = "    inputs = np.append(inputs, previous_action)\n"
_MIRRORS_SOURCE = """    # The mirror image with the largest logit gives the action.
    indices = {0}
    input_signs = {1}
    action_signs = {2}
    images = inputs[np.array(indices)] * input_signs
    outputs = np.array([compute_outputs(image) for image in images])
    best = outputs[:, -1].argmax()
    return np.tanh(outputs[best, :-1] * action_signs[best])"""
_CONTINUOUS_SOURCE = "    return np.tanh(compute_outputs(inputs))"
_DISCRETE_SOURCE = "    return int(compute_outputs(inputs).argmax())"


class LayerSizes(IntRange):
    """One layer's size as an int, or several layers' as a tuple."""

    metavar = "N,..."

    def parse_value(self, raw: Any, directory: Path = CURRENT_DIRECTORY) -> Any:
        sizes = ListOf(IntRange(self.low, self.high), _MAX_LAYER_COUNT).parse_value(raw)
        return sizes if len(sizes) > 1 else sizes[0]


@dataclass(frozen=True)
class NetworkPolicy(Policy):
    """A continuous action is the tanh of the outputs, and a discrete one is their argmax."""

    name = "network"

    hidden: int | tuple[int, ...] = parameter(
        10, LayerSizes(1, 1024), POLICY, "Units of each hidden layer"
    )
    activation: str = parameter("tanh", Choice("tanh", "relu"), POLICY, "Of the hidden units")
    inputs: str = parameter(
        "raw",
        Choice("raw", "scaled"),
        POLICY,
        "The sensors as they are, or normalised by their sums",
    )
    memory: bool = parameter(False, Flag(), POLICY, "The previous action is an input too")
    mirrors: bool = parameter(False, Flag(), POLICY, "Treat all mirror images of a situation alike")

    def _count_signal_groups(self, spec: EnvironmentSpec) -> int:
        return len(spec.signal_scales) if self.inputs == "scaled" else 0

    def _list_layer_sizes(self, spec: EnvironmentSpec) -> list[int]:
        """Return the sizes of the input, of each hidden layer, and of the output."""
        memory_size = spec.actions.encoded_size if self.memory else 0
        input_count = spec.observation_size + self._count_signal_groups(spec) + memory_size
        hidden_sizes = self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)
        return [input_count, *hidden_sizes, spec.actions.encoded_size + self.mirrors]

    def _list_images(self, spec: EnvironmentSpec) -> tuple[list[list[int]], ...]:
        """Return the indices and signs [image, input], and the action signs [image, component]."""
        input_count = self._list_layer_sizes(spec)[0]
        indices, input_signs, action_signs = [], [], []
        for symmetry in spec.symmetries:
            sum_signs = [1] * self._count_signal_groups(spec)
            memory_signs = symmetry.action_signs if self.memory else ()
            indices.append(
                [*symmetry.observation_indices, *range(spec.observation_size, input_count)]
            )
            input_signs.append([*symmetry.observation_signs, *sum_signs, *memory_signs])
            action_signs.append(list(symmetry.action_signs))
        return indices, input_signs, action_signs

    def count_weights(self, spec: EnvironmentSpec) -> int:
        if self.mirrors and (not spec.symmetries or isinstance(spec.actions, Discrete)):
            raise InputError(
                "--mirrors needs an environment with symmetries and continuous actions"
            )
        if self.inputs == "scaled" and not spec.signal_scales:
            raise InputError("--inputs scaled needs an environment that observes groups of signals")
        layers = pairwise(self._list_layer_sizes(spec))
        return sum((input_count + 1) * unit_count for input_count, unit_count in layers)

    def bind_act(self, environment: "BatchedEnvironment", weights: "Array") -> "Stage":
        import numpy as np

        from mal_kernels.learning.policies.network import PolicyNetwork, compute_actions
        from mal_kernels.runtime.specialisation import get_static_size, specialise_record

        spec, allocate_lanes = environment.spec, environment.allocator.allocate_lanes
        input_count, *hidden_sizes, output_count = self._list_layer_sizes(spec)
        indices, input_signs, action_signs = (
            self._list_images(spec) if self.mirrors else [[[0]]] * 3
        )
        network = PolicyNetwork(
            weights=weights,
            hidden_sizes=np.array(hidden_sizes),
            action_bounds=np.array(spec.action_bounds or [1] * spec.agent_count, np.float32),
            signal_scales=np.array(spec.signal_scales, np.float32),
            image_indices=np.array(indices),
            image_input_signs=np.array(input_signs, np.float32),
            image_action_signs=np.array(action_signs, np.float32),
            previous_actions=allocate_lanes(spec.agent_count, spec.actions.encoded_size),
            features=allocate_lanes(2, input_count),
            activations=allocate_lanes(sum(hidden_sizes)),
            outputs=allocate_lanes(len(indices), output_count),
            static_input_count=get_static_size(input_count, 8, 12),
            static_hidden_size=(
                get_static_size(hidden_sizes[0], 10, 16) if len(hidden_sizes) == 1 else 0
            ),
            action_output_count=spec.actions.encoded_size,
            group_count=self._count_signal_groups(spec),
            image_count=len(spec.symmetries) if self.mirrors else 0,
            is_discrete=isinstance(spec.actions, Discrete),
            uses_relu=self.activation == "relu",
            has_memory=self.memory,
        )
        trajectories = environment.trajectories
        return compute_actions(
            specialise_record(network), trajectories.observations, trajectories.actions
        )

    def generate_numpy_source(self, spec: EnvironmentSpec) -> str:
        features = ""
        if group_count := self._count_signal_groups(spec):
            scales = list(spec.signal_scales)
            features += _SCALED_SOURCE.format(group_count=group_count, signal_scales=scales)
        if self.memory:
            features += _MEMORY_SOURCE
        output = _DISCRETE_SOURCE if isinstance(spec.actions, Discrete) else _CONTINUOUS_SOURCE
        return _SOURCE.format(
            features=features,
            layer_sizes=self._list_layer_sizes(spec)[1:],
            activation="np.maximum(sums, 0)" if self.activation == "relu" else "np.tanh(sums)",
            output=_MIRRORS_SOURCE.format(*self._list_images(spec)) if self.mirrors else output,
        )
