"""`mal export`: results as CSV in long format."""

import csv
import io
from pathlib import Path

import mal_cli


def parse_csv(csv_text):
    return list(csv.DictReader(io.StringIO(csv_text)))


def test_export_has_one_row_per_run_or_per_curve_point(mal):
    trace = mal_cli.train(
        reward=["global", "difference"], generations=30, worlds=4, out="runs/both.h5"
    )
    run_rows = parse_csv(mal("export runs").stdout)
    assert [float(row["score"]) for row in run_rows] == trace["score"][..., -1].ravel().tolist()
    assert {(row["reward"], row["size"], row["seed"], row["loss"]) for row in run_rows[:4]} == {
        ("global", "15.0", "0", "")
    }
    mal("export runs --curves --metric score --where reward=difference --where world=3 --out c.csv")
    curve_rows = parse_csv(Path("c.csv").read_text())
    points = [(int(row["generation"]), float(row["score"])) for row in curve_rows]
    assert points == list(enumerate(trace["score"][1, 3], 1))
