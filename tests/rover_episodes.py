"""Builders of rover worlds, episodes and training runs, for tests that compare with `reference`."""

import numpy as np
from hypothesis import strategies as st

from mal_cli.learning.seeds import Purpose
from mal_cli.rovers import worlds
from mal_cli.rovers.engine import RoverEngine, build_training
from mal_cli.rovers.rewards import REWARDS
from mal_cli.rovers.settings import RoverSettings
from mal_cli.rovers.simulator import RoverBatch
from mal_kernels.runtime.lanes import allocate_vectors, from_lanes, to_lanes
from mal_kernels.runtime.stages import Loop

SETTINGS_STRATEGY = st.builds(
    RoverSettings,
    seed=st.integers(0, 10**6),
    size=st.sampled_from([3.0, 8.0, 40.0]),
    rovers=st.integers(1, 6),
    pois=st.integers(1, 4),
    steps=st.integers(1, 5),
    layout=st.sampled_from(["random", "ring", "corners", "two-sides"]),
    start=st.sampled_from(["random", "centre"]),
    min_distance=st.sampled_from([0.3, 1.5]),
    radius=st.sampled_from([None, 1.7, 4.1]),
    poi_score=st.sampled_from(["inverse-square", "inverse", "binary"]),
    over_time=st.sampled_from(["sum", "best", "final"]),
    counterfactual=st.sampled_from(["remove", "stay"]),
    max_move=st.sampled_from([0.3, 1.0, 2.0]),
    sectors=st.sampled_from([4, 2, 3, 5, 8]),
    frame=st.sampled_from(["world", "heading"]),
    hidden=st.sampled_from([1, 4, 10, 13]),
)


def draw_test_world(settings):
    """Return the first test world of run 0 under `settings`."""
    (world,) = worlds.unstack_worlds(worlds.generate_worlds(settings, 0, Purpose.TEST, 1))
    return world


def draw_randomised_world(settings):
    """Return `draw_test_world(settings)` with random rover headings and POI couplings of 1 to 3."""
    rng = np.random.default_rng(settings.seed)
    world = draw_test_world(settings)
    world.starts[:, 2:] = worlds.compute_unit_vectors(rng.uniform(0, 360, settings.rovers))
    return world._replace(coupling=rng.integers(1, 4, settings.pois))


def build_reference_pois(world):
    """Return the POIs of `world` as `reference` takes them: [poi, (x, y, value, coupling)]."""
    return np.c_[world.pois.astype(float), world.coupling]


def play_random_policies(settings, world, team_count):
    """Play one episode in `world` with each of `team_count` random teams, without scoring it.

    Returns:
        The batch, with every step recorded, and the weights, [team, rover, weight].
    """
    shape = team_count, settings.rovers, settings.weight_count
    weights = np.random.default_rng(settings.seed).normal(0, 0.7, shape).astype(np.float32)
    batch = RoverBatch(settings, team_count, records_history=True)
    batch.world.pois[:] = world.pois[..., None]
    batch.world.starts[:] = world.starts[..., None]
    act = settings.build_policy().bind_act(batch, to_lanes(weights))
    Loop(
        *batch.bind_noise(0, Purpose.TEST), batch.bind_rollout(act, observes_last_state=True)
    ).run()
    return batch, weights


def get_sensors(batch):
    """Return the recorded sensors of `batch`, [team, rover, step + 1, kind, sector], as float64."""
    return from_lanes(batch.episodes.sensors, batch.team_count).swapaxes(1, 2).astype(float)


def compute_exact_reward(scorer, reward_name):
    """Return the reward `reward_name`, [team, rover], of the episodes that `scorer` has scored."""
    reward = REWARDS.get_method_class(reward_name).from_settings(scorer.settings)
    block_count, _, rover_count, *_ = scorer.paths.shape
    fitness = allocate_vectors(block_count, rover_count)
    Loop(*reward.bind_fitness(scorer, fitness)).run()
    return from_lanes(fitness, scorer.team_count)


def start_training(settings):
    """Return run 0 of the only reward of `settings`, before its first generation."""
    (reward,) = settings.reward
    return build_training(settings, reward, 0, RoverEngine(settings).start_run(reward, 0))
