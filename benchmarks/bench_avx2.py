"""The main benchmarks without AVX-512: the section `avx2` of run.py.

Numba and XLA read their target from the environment at start-up, so this file is also the script
of the subprocess that takes the measurements.
"""

import json
import os
import subprocess
import sys

import bench_game
import bench_rovers

from mal_cli.display.tables import Table

AVX2_ENVIRONMENT = dict(
    NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="", XLA_FLAGS="--xla_cpu_max_isa=AVX2"
)


def measure_with_avx2():
    """Yield the main benchmarks' tables, with mal and the baselines compiled for AVX2 only."""
    process = subprocess.run(
        [sys.executable, __file__],
        env=os.environ | AVX2_ENVIRONMENT,
        check=True,
        capture_output=True,
    )
    for title, columns, rows in json.loads(process.stdout):
        yield Table(title, columns, rows)


def main():
    tables = [
        *bench_rovers.measure_training(list(bench_rovers.SIZES)[:3]),
        *bench_game.measure_epsilon_greedy([(100, 0.01, 0), (100_000, 0.01, 0)]),
        *bench_game.measure_learners([0.0]),
    ]
    print(json.dumps([(table.title, table.columns, table.rows) for table in tables]))


if __name__ == "__main__":
    main()
