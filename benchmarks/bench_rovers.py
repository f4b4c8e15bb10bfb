"""Benchmarks of rover training: the sections `training`, `rewards` and `large` of run.py."""

import itertools
from functools import partial

from timing import time_call, time_interleaved

import mal_cli
from mal_cli.display.tables import Table
from mal_cli.rovers.settings import REWARDS, RoverSettings

THIRTY_ROVERS = dict(rovers=30, pois=30, size=50)
THOUSAND_ROVERS = dict(rovers=1000, pois=1000, size=289)  # the same density as THIRTY_ROVERS
SHORT_RANGE = dict(reward="difference", sensor_range=10, radius=5)
SIZES = {
    "paper": {},
    "30 rovers, 30 POIs": THIRTY_ROVERS,
    "11 rovers, 6 POIs, population 17, 60 steps": dict(rovers=11, pois=6, population=17, steps=60),
    "7 rovers, 19 POIs": dict(rovers=7, pois=19, size=30),
    "population 13": dict(population=13),
    "population 100": dict(population=100),
    "32 hidden units": dict(hidden=32),
    "200 steps": dict(steps=200),
    "100 rovers, 100 POIs": dict(rovers=100, pois=100, size=90),
}
VARIANTS = {
    "8 sectors": dict(sectors=8),
    "heading frame": dict(frame="heading"),
    "coupling 2, radius 4": dict(coupling=2, radius=4),
    "inverse, best step": dict(poi_score="inverse", over_time="best"),
    "stay": dict(counterfactual="stay"),
    "resampled worlds": dict(resample_worlds=True),
    "truncation, cauchy": dict(selection="truncation", mutation="cauchy"),
    "mean sensor, empty sectors -1": dict(sensor="mean", empty_sector=-1),
    "closest sensor": dict(sensor="closest"),
    "sensor range 10": dict(sensor_range=10),
    "sensor noise": dict(sensor_noise=0.1),
    "harvest, radius 2": dict(harvest=True, radius=2),
    "evolution strategy": dict(optimiser="es"),
    "shared policy": dict(shared_policy=True),
    "scaled inputs, memory": dict(inputs="scaled", memory=True),
    "mirrors": dict(mirrors=True),
    "hidden 20,20": dict(hidden="20,20"),
    "preset general": dict(preset="general"),
    "tournament, gaussian": dict(selection="tournament", mutation="gaussian"),
}


def count_rover_steps(**options):
    """Return the number of rover-steps in one generation with the settings `options`."""
    settings = RoverSettings.from_options(**options)
    return settings.team_count * settings.rovers * settings.steps


def time_rover_step(total_rover_steps, **options):
    """Train with `options` for about `total_rover_steps`; return nanoseconds per rover-step."""
    rover_step_count = count_rover_steps(**options)
    generation_count = max(int(total_rover_steps / rover_step_count), 16)
    seconds = time_call(mal_cli.train, worlds=1, generations=generation_count, jobs=1, **options)
    return 1e9 * seconds / generation_count / rover_step_count


def measure_training(size_names=SIZES):
    """Yield a table that compares training in mal and in JAX at the keys `size_names` of SIZES."""
    import jax_rovers  # only the sections that compare with JAX need it installed

    rows = []
    for name, reward in itertools.product(size_names, ("difference", "approx-std-minibatch")):
        options = SIZES[name] | dict(reward=reward, worlds=1)
        mal_cli.train(generations=1, **options)  # compile
        options["generations"] = max(int(1e7 / count_rover_steps(**options)), 16)
        arguments = jax_rovers.parse_arguments([f"--{key}={options[key]}" for key in options])
        durations = time_interleaved(
            partial(mal_cli.train, jobs=1, **options), jax_rovers.compile_training(arguments)
        )
        total_rover_steps = options["generations"] * count_rover_steps(**options)
        mal_ns, jax_ns = (1e9 * seconds / total_rover_steps for seconds in durations)
        rows.append([name, reward, mal_ns, jax_ns, f"{jax_ns / mal_ns:.1f}"])
    columns = ["size", "reward", "mal", "JAX", "times as fast"]
    yield Table("Whole training, ns per rover-step", columns, rows)


def measure_rewards():
    """Yield a table of the training time under every reward, and one for the VARIANTS."""
    sizes = {
        "paper": {},
        "30 x 30": THIRTY_ROVERS,
        "large": dict(preset="large"),
        "coupled, 30 rovers": dict(preset="coupled", rovers=30),
    }
    rows = []
    for reward in REWARDS:
        row = [reward]
        for size in sizes.values():
            # A single rover cannot score a coupled POI, so its local reward is always 0.
            is_skipped = reward == "local" and size.get("preset") == "coupled"
            row.append(None if is_skipped else time_rover_step(5e6, reward=reward, **size))
        rows.append(row)
    yield Table("Each reward, ns per rover-step", ["reward", *sizes], rows)

    rows = []
    for name, variant in VARIANTS.items():
        row = [name]
        for size in {}, THIRTY_ROVERS:
            row.append(time_rover_step(5e6, reward="difference", **size, **variant))
        rows.append(row)
    columns = ["variant", "paper", "30 x 30"]
    yield Table("Each variant under difference, ns per rover-step", columns, rows)


def measure_large_worlds():
    """Yield a table of the training time of up to 1,000 rovers with short-range sensors."""
    rows = [
        [f"{size['rovers']:,}", time_rover_step(6e7, **SHORT_RANGE, **size)]
        for size in (THIRTY_ROVERS, dict(rovers=200, pois=200, size=129), THOUSAND_ROVERS)
    ]
    columns = ["rovers and POIs", "ns per rover-step"]
    yield Table("Sensor range 10 and radius 5, under difference", columns, rows)
