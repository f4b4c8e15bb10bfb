"""Time every feature through the public interface, and print Markdown tables.

    python benchmarks/run.py [SECTION...]

Requires the extras `bench` and `pettingzoo`, Linux, and an idle machine. The process is pinned to
one core unless a row says otherwise, and a time is the minimum over a few repeats. Both sides of a
ratio do the same work, are compiled beforehand, and alternate for the same number of repeats.
"""

import contextlib
import sys
import tempfile

import bench_avx2
import bench_commands
import bench_environments
import bench_game
import bench_python_api
import bench_rovers
from timing import pin_to_cores

import mal_cli
from mal_cli.display.tables import format_markdown

# Section name on the command line: a generator of that section's tables.
SECTIONS = {
    "training": bench_rovers.measure_training,
    "rewards": bench_rovers.measure_rewards,
    "large": bench_rovers.measure_large_worlds,
    "game": bench_game.measure_epsilon_greedy,
    "learners": bench_game.measure_learners,
    "avx2": bench_avx2.measure_with_avx2,
    "threads": bench_python_api.measure_threads,
    "scaling": bench_commands.measure_scaling,
    "commands": bench_commands.measure_commands,
    "python": bench_python_api.measure_calls,
    "environments": bench_environments.measure_environments,
}


def measure_sections(section_names):
    """Run the sections in `section_names` in a temporary directory; yield their Markdown tables."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), pin_to_cores(1):
        mal_cli.train(generations=1, worlds=1)  # compile or load the kernels
        mal_cli.play(runs=1)
        for name in section_names:
            yield from map(format_markdown, SECTIONS[name]())


if __name__ == "__main__":
    for markdown_table in measure_sections(sys.argv[1:] or SECTIONS):
        print(markdown_table, flush=True)
