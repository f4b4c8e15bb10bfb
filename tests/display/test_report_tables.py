"""The values and escaping in the tables that commands print."""

import csv
import io

import pytest

import mal_cli
from mal_cli.display import tables


@pytest.fixture
def trace():
    return mal_cli.train(
        reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5"
    )


def parse_csv(csv_text):
    return list(csv.DictReader(io.StringIO(csv_text)))


def test_every_output_format_contains_the_same_values(trace, mal):
    scores = trace["last_g"][..., -1]
    group_rows = parse_csv(mal("compare runs --metric last_g --format csv").stdout)
    assert [float(row["mean"]) for row in group_rows] == pytest.approx(scores.mean(1))
    world_rows = parse_csv(mal("compare runs --metric last_g --per-world --format csv").stdout)
    assert [float(row["difference"]) for row in world_rows] == scores[1].tolist()
    for output_format in "table", "markdown", "latex":
        output = mal(f"compare runs --metric last_g --per-world --format {output_format}").stdout
        assert tables.format_rounded(scores[1, 2]) in output


def test_user_text_is_escaped_in_every_format():
    table = tables.Table("", ["name", "x"], [["=a_b|*c* 5% & $x$ \\d", -1.5]])
    assert tables.format_csv(table.rows) == "'=a_b|*c* 5% & $x$ \\d,-1.5\n"
    assert r"| =a\_b\|\*c\* 5% \& \$x\$ \\d | -1.500 |" in tables.format_markdown(table)
    expected_latex_row = r"=a\_b\textbar{}{*}c{*} 5\% \& \$x\$ \textbackslash{}d & $-$1.500 \\"
    assert expected_latex_row in tables.format_latex(table)


def test_show_lists_a_directory_with_its_varying_settings(mal):
    mal("sweep popgame --vary steps=10,20 --runs 2")
    assert mal("show runs").stdout.splitlines()[1].split() == ["trace", "steps", "state"]


def test_table_columns_match_the_json_report(trace, mal):
    group = mal("compare runs --json").json["groups"][0]
    expected_cells = [
        tables.format_rounded(group[name]) for name in ("mean", "low", "high", "iqm", "auc")
    ]
    cells = mal("compare runs").stdout.splitlines()[3].replace(" to ", " ").split()
    assert cells[2:7] == expected_cells

    (summary,) = mal("popgame --steps 99 --epsilon 0.3 --json").json["summary"]
    expected_cells = [
        tables.format_rounded(summary[name]["mean"]) for name in ("greedy_error", "played_error")
    ]
    cells = mal("popgame --steps 99 --epsilon 0.3").stdout.splitlines()[3].split()
    assert cells[2::4] == expected_cells
