"""Benchmarks of the command line: the sections `scaling` and `commands` of run.py."""

import shutil
from pathlib import Path

from bench_rovers import THIRTY_ROVERS
from timing import pin_to_cores, time_call, time_command

import mal_cli
from mal_cli.display.tables import Table

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
FIVE_REWARDS = " ".join(
    f"--reward {reward}"
    for reward in ("global", "difference", "approx", "approx-std", "approx-std-minibatch")
)
# (command line, repeat count). Later commands read the output of earlier ones. A new seed for
# every repeat prevents mal from reusing the previous repeat's trace.
COMMANDS = (
    ("--help", 5),
    ("rovers train --generations 1 --seed {repeat}", 5),
    ("popgame --epsilon 0.01 --seed {repeat}", 3),
    ("rovers train --reward approx-std-minibatch --out paper.h5", 1),
    ("rovers train --reward rewards.py:difference --worlds 1", 1),
    ("rovers train --preset large --reward critic --worlds 2 --out large.h5", 1),
    (f"rovers train {FIVE_REWARDS} --worlds 8 --out five.h5", 1),
    ("sweep popgame --vary seed=lin:1:1000:1000 --steps 100 --runs 2 --out games", 1),
    ("sweep rovers --vary size=lin:5:50:1000 --generations 5 --worlds 2 --out teams", 1),
    ("compare games", 2),
    ("compare teams --baseline size=5", 2),
    ("show five.h5", 3),
    ("show teams", 2),
    ("plot five.h5 --out five.png", 2),
    ("plot teams --x size --out teams.pdf", 2),
    ("export teams", 2),
    ("export five.h5 --curves", 2),
    ("rovers replay five.h5 --new-worlds 100", 2),
    ("rovers replay large.h5 --world 0 --out paths.csv --pois-out pois.csv", 2),
    ("rovers replay large.h5 --out team.gif", 2),
    ("rovers score --poi-file pois.csv --paths paths.csv", 3),
    (
        "rovers train --preset large --reward global --objective objectives.py:fuel --worlds 2",
        1,
    ),
    ("rovers train --preset general --worlds 2 --out general.h5", 1),
    ("rovers train --preset general --worlds 2 --generations 100 --from general.h5", 1),
    ("rovers replay general.h5 --rovers 30 --pois 30 --size 50 --new-worlds 100", 2),
    ("rerun large.h5", 1),
    ("tune popgame --out tuned", 1),
    ("popgame --learner trial --learner epsilon-greedy --agents 1000 --seed {repeat}", 2),
    ("popgame --preset bar --reward difference --seed {repeat}", 2),
    ("popgame bound", 3),
    ("popgame bound --simulate --seed {repeat}", 2),
    ("popgame advantage", 2),
    ("popgame advantage --agents 100000", 1),
)


def measure_scaling():
    """Yield a table of time and memory at ten times the work, and one of checkpoint overhead."""
    rows = []
    for command_line, option_name, base_value in (
        ("rovers train --reward difference --worlds 2", "generations", 3000),
        ("rovers train --reward difference --worlds 2", "steps", 25),
        ("rovers train --reward difference", "worlds", 10),
        ("popgame", "steps", 1_000_000),
        ("popgame --runs 1", "agents", 100_000),
    ):
        row = [f"{command_line} --{option_name} {base_value}"]
        for value in base_value, 10 * base_value:
            row += time_command(f"{command_line} --{option_name} {value} --out {option_name}", 1)
        rows.append(row)
    columns = ["mal ...", "s", "MB", "s at 10 times", "MB at 10 times"]
    yield Table("Ten times the work", columns, rows)

    rows = []
    for name, function, options in (
        ("30 rovers", mal_cli.train, dict(generations=1500, worlds=1, **THIRTY_ROVERS)),
        ("a million agents", mal_cli.play, dict(agents=10**6, runs=1)),
    ):
        base_seconds, checkpointed_seconds = (
            time_call(
                function, repeat_count=1, out=f"every-{period}", checkpoint_every=period, **options
            )
            for period in (1e9, 1)
        )
        overhead = checkpointed_seconds / base_seconds - 1
        rows.append([name, base_seconds, checkpointed_seconds, f"{overhead / 30:.2%}"])
    columns = ["work", "none", "one a second", "cost of one in 30 s"]
    yield Table("Checkpoints, seconds", columns, rows)


def measure_commands():
    """Yield a table of the time and peak memory of a cold start and of the COMMANDS."""
    shutil.copyfile(ROOT_DIRECTORY / "examples/rewards.py", "rewards.py")
    shutil.copyfile(ROOT_DIRECTORY / "benchmarks/objectives.py", "objectives.py")
    cold_start = time_command("rovers train --generations 1 --out cold", 1, MAL_CACHE_DIR="cache")
    rows = [["rovers train --generations 1, on an empty compile cache", *cold_start]]
    for command_line, repeat_count in COMMANDS:
        label = command_line.replace(FIVE_REWARDS, "(five rewards)").replace(" --seed {repeat}", "")
        with pin_to_cores(2):
            rows.append([label, *time_command(command_line, repeat_count)])
    columns = ["mal ...", "seconds", "peak MB"]
    yield Table("Commands, start-up included, on two cores", columns, rows)
