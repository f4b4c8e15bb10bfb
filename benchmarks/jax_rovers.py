"""Speed baseline: the paper preset's coevolution as one compiled JAX program.

This is what a researcher who needs speed would write instead of using mal. It does the same work
per generation (sense, act, score, train estimators, select, mutate). It is a reference for run
time only, not for values. Requires `pip install jax`.

Prints one JSON line; `ns_per_rover_step` excludes compilation.
"""

import argparse
import json
import time

import jax
import jax.numpy as jnp
from jax import random

ESTIMATOR_HIDDEN_SIZE = 16
MIN_SQUARED_DISTANCE = 0.1

# Teams are on the last axis of every array, which was the fastest layout measured on a CPU.


def apply_layer(weights, inputs):
    """Apply `weights` [rover, 1 + in, out, team] to `inputs` [..., rover, in, team]."""
    outputs = weights[:, 0]
    for i in range(inputs.shape[-2]):
        outputs = outputs + weights[:, i + 1] * inputs[..., i : i + 1, :]
    return outputs


def apply_network(layers, inputs):
    """Apply two `layers`, with tanh between them, to `inputs` [..., rover, in, team]."""
    return apply_layer(layers[1], jnp.tanh(apply_layer(layers[0], inputs)))


def sense_quadrants(dx, dy, values):
    """Return four sensors [rover, team] of the `values` at `dx`, `dy` [rover, point, team]."""
    signals = values / jnp.maximum(dx * dx + dy * dy, MIN_SQUARED_DISTANCE)
    is_right, is_above = dx >= 0, dy >= 0
    masks = (is_right & is_above, ~is_right & is_above, ~is_right & ~is_above, is_right & ~is_above)
    return [jnp.where(mask, signals, 0).sum(1) for mask in masks]


def run_episode(policy, pois, starts, args):
    """Simulate one episode of all teams.

    Args:
        policy: The policy networks' two layers.
        pois: [poi, (x, y, value)].
        starts: The initial positions, [rover, (x, y)].
        args: The parsed command line.

    Returns:
        G [step, team], and either D [step, rover, team] for the difference reward or the
        estimator's inputs [step, rover, sensors + action, team].
    """
    poi_x, poi_y, poi_values = (pois[None, :, column, None] for column in range(3))
    other_rover_mask = 1 - jnp.eye(args.rovers)[:, :, None]

    def step(positions, _):
        x, y = positions[:, :1], positions[:, 1:]
        sensors = sense_quadrants(poi_x - x, poi_y - y, poi_values)
        sensors += sense_quadrants(x[None, :, 0] - x, y[None, :, 0] - y, other_rover_mask)
        observations = jnp.stack(sensors, 1)
        actions = jnp.tanh(apply_network(policy, observations))
        positions = jnp.clip(positions + actions, 0, args.size)
        squared_distances = (poi_x - positions[:, :1]) ** 2 + (poi_y - positions[:, 1:]) ** 2
        scores = poi_values / jnp.maximum(squared_distances, MIN_SQUARED_DISTANCE)
        best = scores.max(0)
        if args.reward != "difference":
            return positions, (best.sum(0), jnp.concatenate([observations, actions], 1))
        second_best = jnp.where(scores == best, 0, scores).max(0)
        return positions, (best.sum(0), jnp.where(scores == best, best - second_best, 0).sum(1))

    positions = jnp.broadcast_to(starts[:, :, None], (args.rovers, 2, 2 * args.population))
    return jax.lax.scan(step, positions, length=args.steps)[1]


def approximate_difference(estimator, team_reward, inputs):
    """Approximate D with the running statistics, then take one standardised minibatch step.

    Args:
        estimator: (layers, running mean, running mean of squared episode means, episode count).
        team_reward: G, [step, team].
        inputs: [step, rover, sensors + action, team].

    Returns:
        The updated estimator, and the fitness [rover, team].
    """
    layers, mean, mean_square, episode_count = estimator
    targets = jnp.broadcast_to(team_reward[:, None, None], inputs[:, :, :1].shape)
    samples = jnp.concatenate([inputs, targets], 2)
    std = jnp.sqrt(jnp.maximum(mean_square - mean**2, 0))
    std = jnp.where(std > 1e-3, std, 1)
    baseline = apply_network(layers, -mean[:, :-1] / std[:, :-1])[:, 0] * std[:, -1] + mean[:, -1]
    batch_mean, batch_std = samples.mean(0), samples.std(0)
    standardised = (samples - batch_mean) * jnp.where(batch_std > 1e-4, 1 / batch_std, 0)

    def compute_loss(layers):
        errors = apply_network(layers, standardised[:, :, :-1]) - standardised[:, :, -1:]
        return 0.5 * (errors**2).mean(0).sum()

    gradients = jax.grad(compute_loss)(layers)
    layers = jax.tree.map(lambda weights, gradient: weights - 0.01 * gradient, layers, gradients)
    mean = (episode_count * mean + batch_mean) / (episode_count + 1)
    mean_square = (episode_count * mean_square + batch_mean**2) / (episode_count + 1)
    estimator = layers, mean, mean_square, episode_count + 1
    return estimator, team_reward.sum(0) - len(samples) * baseline


def train_world(key, args):
    """Train on the world sampled from the PRNG `key`; return the mean team score [generation]."""
    rover_count, parent_count, team_count = args.rovers, args.population, 2 * args.population
    keys = iter(random.split(key, 8))

    def initialise_layer(input_count, output_count, scale):
        shape = rover_count, input_count + 1, output_count, team_count
        return scale * random.normal(next(keys), shape)

    poi_positions = args.size * random.uniform(next(keys), (args.pois, 2))
    poi_values = random.randint(next(keys), (args.pois, 1), 1, 11)
    pois = jnp.concatenate([poi_positions, poi_values], 1)
    starts = args.size * random.uniform(next(keys), (rover_count, 2))
    policy = (initialise_layer(8, args.hidden, 1), initialise_layer(args.hidden, 2, 1))
    estimator = ()
    if args.reward == "approx-std-minibatch":
        zeros = jnp.zeros((rover_count, 11, team_count))
        layers = (
            initialise_layer(10, ESTIMATOR_HIDDEN_SIZE, 0.25),
            initialise_layer(ESTIMATOR_HIDDEN_SIZE, 1, 0.25),
        )
        estimator = (layers, zeros, zeros, zeros[:, :1])

    def run_generation(carry, key):
        policy, estimator = carry
        team_reward, step_outputs = run_episode(policy, pois, starts, args)
        if args.reward == "difference":
            fitness = step_outputs.sum(0)
        else:
            estimator, fitness = approximate_difference(estimator, team_reward, step_outputs)
        explore_key, parent_key, shuffle_key, *mutation_keys = random.split(key, 7)
        parent_indices = jnp.where(
            random.uniform(explore_key, (rover_count, parent_count)) < 0.1,
            random.randint(parent_key, (rover_count, parent_count), 0, team_count),
            fitness.argmax(1)[:, None],
        )
        permutation = jnp.tile(jnp.arange(team_count), (rover_count, 1))
        permutation = random.permutation(shuffle_key, permutation, axis=1, independent=True)
        gather_teams = jax.vmap(lambda array, indices: array[..., indices])

        def generate_population(weights, mask_key, noise_key):
            parents = gather_teams(weights, parent_indices)
            is_mutated = random.uniform(mask_key, parents.shape) < 0.1
            children = parents * (1 + is_mutated * 0.1 * random.normal(noise_key, parents.shape))
            return gather_teams(jnp.concatenate([parents, children], -1), permutation)

        policy = (
            generate_population(policy[0], *mutation_keys[:2]),
            generate_population(policy[1], *mutation_keys[2:]),
        )
        source_indices = gather_teams(parent_indices, permutation % parent_count)
        estimator = jax.tree.map(lambda array: gather_teams(array, source_indices), estimator)
        return (policy, estimator), team_reward.sum(0).mean()

    generation_keys = random.split(next(keys), args.generations)
    return jax.lax.scan(run_generation, (policy, estimator), generation_keys)[1]


def parse_arguments(argv=None):
    """Parse the list `argv`, or by default the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    rewards = ["difference", "approx-std-minibatch"]
    parser.add_argument("--reward", choices=rewards, default=rewards[1])
    sizes = dict(worlds=10, rovers=3, pois=3, size=15, population=25, steps=25, generations=300)
    for name, default in dict(sizes, hidden=10).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args(argv)


def compile_training(args):
    """Compile training for `args`; return a function that runs it and returns its curves."""
    keys = random.split(random.key(0), args.worlds)
    program = jax.jit(lambda keys: jax.lax.map(lambda key: train_world(key, args), keys))
    program = program.lower(keys).compile()
    return lambda: program(keys).block_until_ready()


def main():
    args = parse_arguments()
    compile_start_time = time.perf_counter()
    run_training = compile_training(args)
    run_start_time = time.perf_counter()
    curves = run_training()
    seconds = time.perf_counter() - run_start_time
    episode_count = args.worlds * args.generations * 2 * args.population
    report = {
        "compile_s": round(run_start_time - compile_start_time, 2),
        "run_s": round(seconds, 3),
        "ns_per_rover_step": round(1e9 * seconds / (episode_count * args.steps * args.rovers), 1),
        "mean_team_reward_first_last": [round(float(curves[:, i].mean()), 1) for i in (0, -1)],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
