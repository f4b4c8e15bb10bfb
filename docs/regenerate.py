"""Regenerate the docs' tables and figures, and write them into the pages.

    python docs/regenerate.py settings | findings | later | rewards | learners | performance

The last four accept the names of the tables to regenerate. In a page, a generated block is
delimited by `<!-- name -->` and `<!-- end -->`.
"""

import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import measure_game
import measure_learners
import measure_rewards
from formatting import format_interval, format_table

import mal_cli
from mal_cli.config.setting_field import format_option_name, format_setting_value
from mal_cli.domains import DOMAINS

DOCS_DIRECTORY = Path(__file__).resolve().parent
BENCHMARKS_DIRECTORY = DOCS_DIRECTORY.parent / "benchmarks"


def _format_preset(values):
    return " ".join(
        f"{format_option_name(name)} {format_setting_value(value)}"
        for name, value in values.items()
    )


def generate_settings_blocks():
    """Yield (domain name, Markdown) with the tables of the domain's options and presets."""
    for domain_name, domain in DOMAINS.items():
        option_rows = [
            [
                format_option_name(setting.name),
                (
                    ""
                    if setting.default is None
                    else format_setting_value(setting.default).replace("/", ",")
                ),
                setting.validator.limits,
                setting.category.value,
                setting.help,
            ]
            for setting in domain.schema.get_declarations().values()
        ]
        preset_rows = [
            [name, _format_preset(values) or "The defaults"]
            for name, values in domain.schema.presets.items()
        ]
        tables = (
            format_table(["option", "default", "values", "about", "meaning"], option_rows),
            format_table(["preset", "sets"], preset_rows),
        )
        yield domain_name, "\n".join(tables)


def generate_findings_blocks():
    """Run `mal reproduce`, yield (block name, Markdown) of its reports, and copy its figures."""
    rover_columns, game_columns = ["reward", "fraction"], ["ε", "greedy error"]
    for block_name, arguments, columns, figure_destinations in (
        ("random", "rovers", rover_columns, {"figure4.png": "curves.png"}),
        ("centre", "rovers --start centre", rover_columns, {}),
        ("game", "popgame", game_columns, {"error.png": "error.png"}),
    ):
        with tempfile.TemporaryDirectory() as output_directory:
            command = [sys.executable, "-m", "mal_cli", "reproduce", *arguments.split()]
            subprocess.run([*command, "--out", output_directory], check=True)
            report = Path(output_directory, "report.md").read_text(encoding="utf-8")
            claims = report[report.index("The paper's claims") : report.index("![")].rstrip()
            (trace_path,) = Path(output_directory).glob("*.h5")
            rows = [
                [
                    *map(format_setting_value, group["settings"].values()),
                    format_interval(group["mean"], group["low"], group["high"]),
                ]
                for group in mal_cli.compare(trace_path)["groups"]
            ]
            heading = f"`mal reproduce {arguments} --out DIR`"
            yield block_name, f"{heading}\n\n{format_table(columns, rows)}\n{claims}\n"
            for source, destination in figure_destinations.items():
                shutil.copy(
                    Path(output_directory, source), DOCS_DIRECTORY / "figures" / destination
                )


def generate_measured_blocks(measurements, *names):
    """Yield (block name, Markdown) from the entries `names` of `measurements`, by default all."""
    for name in names or measurements:
        yield from measurements[name]()


def generate_performance_blocks(*section_names):
    """Yield (block name, Markdown) for the benchmark sections `section_names`, by default all."""
    sys.path.insert(0, str(BENCHMARKS_DIRECTORY))  # run.py imports its sibling modules
    benchmarks = runpy.run_path(str(BENCHMARKS_DIRECTORY / "run.py"))
    for name in section_names or benchmarks["SECTIONS"]:
        yield f"time-{name}", "\n".join(benchmarks["measure_sections"]([name]))


def write_block(block_name, content):
    """Replace the block `block_name` by `content`, in the one page that has this block."""
    pattern = re.compile(rf"(?<=<!-- {block_name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    pages = DOCS_DIRECTORY.glob("*.md")
    (page,) = (page for page in pages if pattern.search(page.read_text("utf-8")))
    page.write_text(pattern.sub(lambda _: f"\n{content}\n", page.read_text("utf-8"), 1), "utf-8")
    print(f"Wrote {block_name} in {page.name}", flush=True)


GENERATORS = {
    "settings": generate_settings_blocks,
    "findings": generate_findings_blocks,
    "later": partial(generate_measured_blocks, measure_game.MEASUREMENTS),
    "rewards": partial(generate_measured_blocks, measure_rewards.MEASUREMENTS),
    "learners": partial(generate_measured_blocks, measure_learners.MEASUREMENTS),
    "performance": generate_performance_blocks,
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in GENERATORS:
        sys.exit(__doc__)
    for block_name, content in GENERATORS[sys.argv[1]](*sys.argv[2:]):
        write_block(block_name, content)


if __name__ == "__main__":
    main()
