"""Benchmarks of the Python API: the sections `threads` and `python` of run.py."""

from functools import partial

from bench_rovers import SHORT_RANGE, THIRTY_ROVERS, THOUSAND_ROVERS
from timing import pin_to_cores, time_call, time_interleaved

import mal_cli
from mal_cli.display.tables import Table
from mal_cli.traces.hdf5 import encode_trace


def measure_threads():
    """Yield a table of the speed-up of two threads over one, on two cores."""
    single_large_run = SHORT_RANGE | THOUSAND_ROVERS | dict(worlds=1, generations=64)
    rows = []
    for name, function, options in (
        ("difference", mal_cli.train, dict(reward="difference")),
        ("approx-std-minibatch", mal_cli.train, {}),
        ("one run of 1,000 rovers", mal_cli.train, single_large_run),
        ("game, 100,000 agents", mal_cli.play, dict(agents=100_000, runs=4)),
        ("game, 1,024 runs of 100 agents", mal_cli.play, dict(runs=1024)),
    ):
        with pin_to_cores(2):
            serial_seconds, parallel_seconds = time_interleaved(
                partial(function, jobs=1, **options), partial(function, jobs=2, **options)
            )
        speedup = serial_seconds / parallel_seconds
        rows.append([name, serial_seconds, parallel_seconds, f"{speedup:.2f}"])
    yield Table("Threads, seconds", ["work", "one", "two", "ratio"], rows)


def _run_episode(env, action):
    env.reset()
    while env.agents:
        env.step(dict.fromkeys(env.agents, action))


def measure_calls():
    """Yield a table of the latency of small runs, trace I/O and PettingZoo steps."""
    from mal_cli.envs import GameEnvironment, RoverEnvironment  # needs the extra `pettingzoo`

    traces = [mal_cli.play(runs=run_count, steps=1000, out="python") for run_count in (2, 4000)]
    rows = [
        ["train, one generation", 1e3 * time_call(mal_cli.train, generations=1, worlds=1)],
        ["play, one run", 1e3 * time_call(mal_cli.play, runs=1)],
    ]
    for trace in traces:
        label = f"{trace.path.stat().st_size / 1e6:.1f} MB trace"
        rows.append([f"encode a {label}", 1e3 * time_call(encode_trace, trace)])
        rows.append([f"load a {label}", 1e3 * time_call(mal_cli.load, trace.path)])
    for label, env, action, step_count in (
        ("3 rovers", RoverEnvironment("difference"), (0.1, 0.2), 25),
        ("30 rovers", RoverEnvironment("difference", **THIRTY_ROVERS), (0.1, 0.2), 25),
        ("100 agents", GameEnvironment(steps=100), 1, 100),
        ("10,000 agents", GameEnvironment(agents=10_000, steps=10), 1, 10),
    ):
        step_milliseconds = 1e3 * time_call(_run_episode, env, action) / step_count
        rows.append([f"a PettingZoo step, {label}", step_milliseconds])
    yield Table("From Python", ["call", "ms"], rows)
