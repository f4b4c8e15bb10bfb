"""The network policy's kernel and generated source, against a reference, at any sizes."""

import numpy as np
import pytest
from toy_environments import ToyBatch, ToyTask, compile_numpy_policy

from mal_cli.errors import InputError
from mal_cli.learning.policies.network import NetworkPolicy
from mal_cli.learning.spec import Continuous, Discrete, EnvironmentSpec, Symmetry
from mal_kernels.runtime.lanes import from_lanes, to_lanes

TEAM_COUNT, AGENT_COUNT, STEP_COUNT = 19, 3, 4


def make_spec(observation_size, actions, **fields):
    return EnvironmentSpec(AGENT_COUNT, STEP_COUNT, observation_size, actions, **fields)


def make_mirrored_spec(indices, signs, action_signs, **fields):
    """Return a spec whose symmetries are the identity and one reflection."""
    size, action_size = len(indices), len(action_signs)
    identity = Symmetry(tuple(range(size)), (1,) * size, (1,) * action_size)
    symmetries = identity, Symmetry(indices, signs, action_signs)
    return make_spec(size, Continuous(action_size), symmetries=symmetries, **fields)


SIGNED_MIRROR = make_mirrored_spec((1, 0, 2, 3, 6, 5, 4), (1, 1, -1, 1, -1, 1, -1), (-1, 1, -1))
MIRROR_WITHIN_GROUPS = make_mirrored_spec(
    (2, 1, 0, 5, 4, 3), (1,) * 6, (-1,), signal_scales=(0.5, 3.0)
)
MIRROR_BETWEEN_GROUPS = make_mirrored_spec(
    (5, 4, 2, 3, 1, 0), (1,) * 6, (-1,), signal_scales=(2.0, 0.5, 2.0)
)
CASES = {
    "one input and one output": (make_spec(1, Continuous(1)), NetworkPolicy(hidden=1)),
    "action bounds and memory": (
        make_spec(7, Continuous(3), action_bounds=(0.5, 2.0, 1.0)),
        NetworkPolicy(hidden=7, memory=True),
    ),
    "three relu layers": (
        make_spec(7, Continuous(3)),
        NetworkPolicy(hidden=(6, 1, 11), activation="relu"),
    ),
    "static sizes": (make_spec(7, Continuous(1)), NetworkPolicy(hidden=10, memory=True)),
    "two choices": (make_spec(1, Discrete(2)), NetworkPolicy(hidden=3)),
    "five choices and memory": (
        make_spec(7, Discrete(5)),
        NetworkPolicy(hidden=(10, 3), memory=True),
    ),
    "one scaled group": (
        make_spec(7, Discrete(2), signal_scales=(0.3,)),
        NetworkPolicy(hidden=4, inputs="scaled", memory=True),
    ),
    "three scaled groups": (
        make_spec(9, Continuous(3), signal_scales=(0.3, 1.0, 5.0)),
        NetworkPolicy(hidden=16, inputs="scaled"),
    ),
    "mirrors": (SIGNED_MIRROR, NetworkPolicy(hidden=5, mirrors=True)),
    "mirrors and memory": (SIGNED_MIRROR, NetworkPolicy(hidden=(5, 4), mirrors=True, memory=True)),
    "mirrors within scaled groups": (
        MIRROR_WITHIN_GROUPS,
        NetworkPolicy(hidden=3, mirrors=True, memory=True, inputs="scaled"),
    ),
    "mirrors between scaled groups": (
        MIRROR_BETWEEN_GROUPS,
        NetworkPolicy(hidden=3, mirrors=True, inputs="scaled"),
    ),
}


def compute_reference_outputs(policy, spec, weights, observation, previous_action):
    inputs = list(observation)
    if policy.inputs == "scaled":
        groups = np.split(observation.clip(0), len(spec.signal_scales))
        inputs = [2 * (signal / (sum(group) + 1e-9)) ** 0.5 for group in groups for signal in group]
        for group, scale in zip(groups, spec.signal_scales):
            inputs.append(4 * np.tanh(np.log((sum(group) + 1e-9) * scale) / 8))
    if policy.memory:
        inputs += list(previous_action)
    weight_iterator = iter(weights)

    def apply_layer(values, unit_count):
        return [
            sum(next(weight_iterator) * value for value in [1, *values]) for _ in range(unit_count)
        ]

    for unit_count in np.atleast_1d(policy.hidden):
        sums = apply_layer(inputs, unit_count)
        inputs = np.maximum(sums, 0) if policy.activation == "relu" else np.tanh(sums)
    outputs = apply_layer(inputs, len(previous_action) + policy.mirrors)
    assert next(weight_iterator, None) is None, "count_weights is too large"
    return np.array(outputs)


def make_reference_policy(policy, spec):
    """Return a function with the interface of the generated source."""

    def compute_action(weights, observation, previous_action):
        if not policy.mirrors:
            outputs = compute_reference_outputs(policy, spec, weights, observation, previous_action)
            return outputs.argmax() if isinstance(spec.actions, Discrete) else np.tanh(outputs)
        candidates = []
        for indices, signs, action_signs in spec.symmetries:
            image = observation[list(indices)] * signs, previous_action * action_signs
            *outputs, logit = compute_reference_outputs(policy, spec, weights, *image)
            candidates.append((logit, np.tanh(outputs) * action_signs))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    return compute_action


def run_function(compute_action, spec, weights, observations):
    """Return the actions [team, step, agent, component] of the NumPy policy `compute_action`."""
    actions = np.zeros((TEAM_COUNT, STEP_COUNT, AGENT_COUNT, spec.actions.size))
    for team, agent in np.ndindex(TEAM_COUNT, AGENT_COUNT):
        agent_weights = weights[team, agent % weights.shape[1]].astype(float)
        previous_action = np.zeros(spec.actions.encoded_size)
        for step in range(STEP_COUNT):
            observation = observations[team, step, agent].astype(float)
            previous_action = action = compute_action(agent_weights, observation, previous_action)
            if isinstance(spec.actions, Discrete):
                previous_action = np.eye(spec.actions.count)[action]
            bound = spec.action_bounds[agent] if spec.action_bounds else 1
            actions[team, step, agent] = bound * action
    return actions


def run_kernel(policy, spec, weights, observations):
    """Return the kernel's actions, [team, step, agent, component]."""
    batch = ToyBatch(ToyTask(spec), TEAM_COUNT)
    batch.trajectories.observations[:, :-1] = to_lanes(observations)
    act = policy.bind_act(batch, to_lanes(weights))
    for block, step in np.ndindex(batch.block_count, STEP_COUNT):
        act(block, step)
    return from_lanes(batch.trajectories.actions[:, :-1], TEAM_COUNT)


def run_generated_source(policy, spec, weights, observations):
    return run_function(compile_numpy_policy(policy, spec), spec, weights, observations)


def draw_inputs(policy, spec, policy_count=AGENT_COUNT):
    """Return weights [team, policy, weight] and observations [team, step, agent, feature]."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.6, (TEAM_COUNT, policy_count, policy.count_weights(spec)))
    observations = rng.normal(0.5, 1, (TEAM_COUNT, STEP_COUNT, AGENT_COUNT, spec.observation_size))
    return weights.astype(np.float32), observations.astype(np.float32)


def assert_matches_reference(run_policy, spec, policy, policy_count=AGENT_COUNT):
    inputs = draw_inputs(policy, spec, policy_count)
    expected = run_function(make_reference_policy(policy, spec), spec, *inputs)
    assert np.ptp(expected) > 0.5
    np.testing.assert_allclose(run_policy(policy, spec, *inputs), expected, atol=1e-4)


with_both_implementations = pytest.mark.parametrize(
    "run_policy", [run_kernel, run_generated_source]
)


@with_both_implementations
@pytest.mark.parametrize("case", CASES)
def test_actions_match_reference(unspecialised, run_policy, case):
    assert_matches_reference(run_policy, *CASES[case])


@pytest.mark.parametrize("case", ["action bounds and memory", "five choices and memory"])
def test_shared_policy_has_separate_memory_for_each_agent(unspecialised, case):
    assert_matches_reference(run_kernel, *CASES[case], policy_count=1)


def test_specialised_discrete_kernel_matches_reference():
    assert_matches_reference(run_kernel, *CASES["five choices and memory"])


@with_both_implementations
@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("mirrors")])
def test_mirrored_observations_give_mirrored_actions(unspecialised, run_policy, case):
    spec, policy = CASES[case]
    weights, observations = draw_inputs(policy, spec)
    observations = abs(observations)  # a clipped observation could equal its own image
    indices, signs, action_signs = spec.symmetries[1]
    np.testing.assert_allclose(
        run_policy(policy, spec, weights, observations[..., indices] * signs),
        run_policy(policy, spec, weights, observations) * action_signs,
        atol=1e-4,
    )


@with_both_implementations
@pytest.mark.parametrize(
    "logits, expected_choice",
    [([0, 0, 0, 0, 0], 0), ([-3, -1, -2, -1, -1], 1), ([1, 1, 0, 2, 2], 3), ([0, 0, 0, 0, 1], 4)],
)
def test_first_of_the_largest_logits_is_chosen(unspecialised, run_policy, logits, expected_choice):
    spec, policy = make_spec(1, Discrete(5)), NetworkPolicy(hidden=1)
    weights, observations = draw_inputs(policy, spec)
    weights[..., 2::2], weights[..., 3::2] = logits, 0  # the output units' biases and weights
    assert (run_policy(policy, spec, weights, observations) == expected_choice).all()


@with_both_implementations
def test_first_image_is_chosen_if_selection_logits_tie(unspecialised, run_policy):
    policy, unmirrored_policy = NetworkPolicy(hidden=5, mirrors=True), NetworkPolicy(hidden=5)
    weights, observations = draw_inputs(policy, SIGNED_MIRROR)
    weights[..., -5:] = 0  # the selection logit is then its bias
    np.testing.assert_allclose(
        run_policy(policy, SIGNED_MIRROR, weights, observations),
        run_policy(unmirrored_policy, SIGNED_MIRROR, weights[..., :-6], observations),
        atol=1e-6,
    )


@pytest.mark.parametrize("case", ["five choices and memory", "mirrors and memory"])
def test_nan_observations_give_valid_actions_and_affect_no_other_team(unspecialised, case):
    spec, policy = CASES[case]
    weights, observations = draw_inputs(policy, spec)
    expected = run_kernel(policy, spec, weights, observations)
    observations[::2, 2:] = np.nan
    actions = run_kernel(policy, spec, weights, observations)
    np.testing.assert_array_equal(actions[1::2], expected[1::2])
    np.testing.assert_array_equal(actions[:, :2], expected[:, :2])
    is_discrete = isinstance(spec.actions, Discrete)
    assert (np.isin(actions, range(5)) if is_discrete else abs(actions) <= 1).all()


@pytest.mark.parametrize(
    "spec, policy, expected_message",
    [
        (make_spec(7, Continuous(3)), NetworkPolicy(mirrors=True), "--mirrors needs"),
        (
            SIGNED_MIRROR._replace(actions=Discrete(2)),
            NetworkPolicy(mirrors=True),
            "--mirrors needs",
        ),
        (make_spec(7, Continuous(3)), NetworkPolicy(inputs="scaled"), "--inputs scaled needs"),
        (
            make_spec(7, Continuous(3), signal_scales=(1.0, 1.0)),
            NetworkPolicy(inputs="scaled"),
            "observation_size 7 is not a multiple of the 2 signal_scales",
        ),
    ],
)
def test_option_that_the_spec_does_not_support_is_refused(spec, policy, expected_message):
    with pytest.raises(InputError, match=expected_message):
        policy.count_weights(spec)
