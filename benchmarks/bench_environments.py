"""An environment step compared with training and JAX: the section `environments` of run.py."""

import numpy as np
from bench_rovers import THIRTY_ROVERS
from timing import time_interleaved

import mal_cli
from mal_cli.display.tables import Table

ENV_COUNT = 1024
EPISODE_COUNT = 4
TASKS = {
    "paper": {},
    "30 rovers, 30 POIs": THIRTY_ROVERS,
    "paper, resampled worlds": dict(resample_worlds=True),
    "paper, sensor noise": dict(sensor_noise=0.1),
    "paper, best step": dict(over_time="best"),
    "paper, harvest": dict(harvest=True, radius=2),
}


def make_jax_step(envs, actions):
    """Return a function that runs one jitted JAX step: the paper's motion, sensors and D.

    The step starts from the initial state of the vector environment `envs` and applies `actions`
    [env, rover, (x, y)]. Environments are on the last axis, and nothing is copied to NumPy.
    """
    import jax
    import jax.numpy as jnp
    from jax_rovers import MIN_SQUARED_DISTANCE, sense_quadrants

    other_rover_mask = 1 - jnp.eye(envs.settings.rovers)[:, :, None]

    @jax.jit
    def step(positions, actions, pois):
        poi_x, poi_y, poi_values = (pois[None, :, column] for column in range(3))
        positions = jnp.clip(positions + jnp.clip(actions, -1, 1), 0, envs.settings.size)
        x, y = positions[:, :1], positions[:, 1:]
        sensors = sense_quadrants(poi_x - x, poi_y - y, poi_values)
        sensors += sense_quadrants(x[None, :, 0] - x, y[None, :, 0] - y, other_rover_mask)
        scores = poi_values / jnp.maximum((poi_x - x) ** 2 + (poi_y - y) ** 2, MIN_SQUARED_DISTANCE)
        best = scores.max(0)
        second_best = jnp.where(scores == best, 0, scores).max(0)
        observations = jnp.stack(sensors, 1)
        return positions, observations, jnp.where(scores == best, best - second_best, 0).sum(1)

    arrays = envs.path[:, :, 0], actions, envs.world.pois
    arguments = [jnp.asarray(np.moveaxis(array, 0, -1)) for array in arrays]
    return lambda: jax.block_until_ready(step(*arguments))


def make_pettingzoo_step(task):
    """Return a function that steps a PettingZoo environment with settings `task`, or resets it."""
    from mal_cli.envs import RoverEnvironment  # needs the extra `pettingzoo`

    env = RoverEnvironment("difference", seed=0, **task)
    actions = dict.fromkeys(env.possible_agents, (0.1, 0.2))
    return lambda: env.step(actions) if env.agents else env.reset()


def measure_task(task):
    """Return the table cells for the settings `task`. Times are in nanoseconds per rover-step."""
    from mal_cli.envs import RoverVectorEnvironment  # needs the extra `pettingzoo`

    envs = RoverVectorEnvironment(
        ENV_COUNT, "difference", autoreset_mode="SameStep", seed=0, **task
    )
    envs.reset()
    actions, settings = envs.action_space.sample(), envs.settings
    step_count = EPISODE_COUNT * settings.steps
    generation_count = int(1e7 / settings.team_count / settings.rovers / settings.steps)

    def make_step_loop(step):
        def run_steps():
            for _ in range(step_count):
                step()

        return run_steps

    def run_training():
        mal_cli.train(reward="difference", worlds=1, generations=generation_count, jobs=1, **task)

    # Name: (function, number of steps per rover in one call).
    cases = {
        "vector": (make_step_loop(lambda: envs.step(actions)), ENV_COUNT * step_count),
        "training": (run_training, generation_count * settings.team_count * settings.steps),
        "single": (make_step_loop(make_pettingzoo_step(task)), step_count),
    }
    if task in ({}, THIRTY_ROVERS):  # the JAX step implements no variants
        cases["jax"] = make_step_loop(make_jax_step(envs, actions)), ENV_COUNT * step_count
    # The first repeat includes compilation.
    durations = time_interleaved(*(function for function, _ in cases.values()), repeat_count=4)
    step_ns = {
        name: 1e9 * seconds / steps_per_rover / settings.rovers
        for (name, (_, steps_per_rover)), seconds in zip(cases.items(), durations, strict=True)
    }
    ratio = f"{step_ns['vector'] / step_ns['training']:.1f}"
    return [step_ns["vector"], step_ns["training"], ratio, step_ns.get("jax"), step_ns["single"]]


def measure_environments():
    """Yield a table with a row for each of the TASKS."""
    columns = ["task", "1,024 envs", "training", "times training", "JAX step", "PettingZoo"]
    rows = [[name, *measure_task(task)] for name, task in TASKS.items()]
    yield Table("Environments under difference, ns per rover-step", columns, rows)
