"""Smoke-test the optional extras. `.ci/run` runs this with the minimum versions in setup.cfg."""

import numpy as np
from distributed import LocalCluster
from pettingzoo.test import parallel_api_test

import mal_cli
from mal_cli.envs import GameEnvironment, RoverEnvironment, RoverVectorEnvironment


def check_environments():
    parallel_api_test(RoverEnvironment(), num_cycles=30)
    parallel_api_test(GameEnvironment(agents=5, steps=10), num_cycles=30)
    envs = RoverVectorEnvironment(2, steps=1, render_mode="human")
    envs.reset(seed=[1, 2])
    _, _, _, truncations, _ = envs.step(envs.action_space.sample())
    assert truncations.all()
    envs.close()


def check_cluster_and_xarray():
    options = dict(runs=2, steps=20)
    cluster_options = dict(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1")
    with LocalCluster(dashboard_address=None, **cluster_options) as cluster:
        address = cluster.scheduler_address
        (remote_trace,) = mal_cli.sweep("popgame", {"alpha": [0.2]}, scheduler=address, **options)
    local_trace = mal_cli.play(alpha=0.2, **options)
    np.testing.assert_array_equal(
        remote_trace.to_xarray().greedy_error, local_trace["greedy_error"]
    )


def check_tuner():
    report = mal_cli.tune("popgame", trials=8, runs=2, steps=20)
    assert report["winners"][0]["candidates"] == 8


if __name__ == "__main__":
    check_environments()
    check_cluster_and_xarray()
    check_tuner()
