"""Reading CSV files in the dialects that spreadsheets, NumPy and pandas write."""

from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli
from mal_cli.config.validators import FileValidator
from mal_cli.errors import InputError
from mal_cli.rovers.path_files import read_paths
from mal_cli.rovers.world_files import (
    read_poi_columns,
    read_poi_table,
    read_pois,
    read_rover_columns,
    read_rovers,
)

FIXTURE_DIRECTORY = DATA_DIRECTORY / "faults"


def read_csv(content, reader=read_pois):
    """Write `content`, a str or bytes, to file.csv, and return the result of `reader` for it."""
    Path("file.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return reader(FileValidator().parse_value("file.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2,3\n4,5.25,6\n",
        "1.5,2,3\r\n4,5.25,6",
        "1.5,2,3\r4,5.25,6\r",
        "\ufeffx,y,value\n1.5,2,3\n4,5.25,6\n",
        "Value,Y,X\n3,2,1.5\n6,5.25,4\n",
        "x;y;value\n1,5;2;3\n4;5,25;6\n",
        "1,5;2;3\n4;5,25;6\n",
        "sep=;\n1.5;2;3\n4;5.25;6\n",
        "1,5\t2\t3\n4\t5,25\t6\n",
        " 1.5 ,\t2 , 3 \n 4 , 5.25 , 6\n",
        "\n1.5,2,3\n\n,,\n4,5.25,6\n  \n",
        "Survey of 2024, north field\n\nx,y,value\n1.5,2,3\n4,5.25,6\n",
        "My POIs;;\n1,5;2;3\n4;5,25;6\n",
        '"x","y","value"\n"1,5","2","3"\n"4","5,25","6"\n',
        ",x,y,value,name\n0,1.5,2,3,well\n1,4,5.25,6,mast\n",
        "x,y,value,coupling\n1.5,2,3,\n4,5.25,6,\n",
        ",1.5,2,3,,\n,4,5.25,6,,\n",
        "# x y value\n1.5e+00 2 3\n4 5.25 6\n",
        "X (m),Y [m],value\n1.5,2,3\n4,5.25,6\n",
        "x_m,y in metres,value\n1.5,2,3\n4,5.25,6\n",
        "x [m] y [m] value (science points)\n1.5 2 3\n4 5.25 6\n",
        "x;y;value\n[m];[m];\n1,5;2;3\n4;5,25;6\n",
        "# x and y for seed 1 of 20\n1.5 2 3\n# 7 7 7\n4 5.25 6\n",
        "x,y,value\n1.5,2,3\n// 7,7,7\n4,5.25,6\nTotal,,9\n",
        "id,x,y,value\n#1,1.5,2,3\n# a note\n#2,4,5.25,6\n",
        "x,y,value,name\n1.5,2,3,A\n4,5.25,6,B\n2.75,3.63,4.5,Average\n5.5,7.25,9,SUM:\n",
        "name,x,y,value\nA,1.5,2,3\nB,4,5.25,6\nMax,4,5.25,6\nColumn total,5.5,7.25,9\n",
        "kind,x,y,value\ngood,1.5,2,3\nMean,1.5,2,3\npoor,4,5.25,6\nMean,4,5.25,6\n",
        "kind,x,y,value\ngood,1.5,2,3\naverage,4,5.25,6\n",
        "name,x,y,value\nTotal station,1.5,2,3\nMax,4,5.25,6\n",
    ],
)
def test_every_dialect_gives_the_same_values(content):
    assert [poi[1:5] for poi in read_csv(content)] == [(1.5, 2, 3, None), (4, 5.25, 6, None)]


def test_decimal_commas_in_every_cell_are_not_parsed_as_separators():
    assert [poi[1:4] for poi in read_csv("1,5;2,5;3,5\n")] == [(1.5, 2.5, 3.5)]
    assert [poi[1:4] for poi in read_csv("1,5\t2,5\t3,5\n")] == [(1.5, 2.5, 3.5)]


@pytest.mark.parametrize(
    "content, expected_message",
    [
        ("", "no rows"),
        ("x,y,value\n", "no rows"),
        ("1,2,3\n\n4,,6\n", "row 3: y is missing"),
        ("1,2\n4,5,6\n", "row 1: value is missing"),
        ("x,y,value\n1,2,\n", "row 2: value is missing"),
        ("x,y,value\n1,4,2\n9,3,7\n,,9\n", "row 4: x is missing"),
        ("name,x,y\nA,1,4\n#2,9,2\n", "row 3: '#2' may be a name"),
        ("#DIV/0!,2,3\n4,5,6\n", "row 1: x is '#DIV/0!'"),
        ("x,y\nnan,nan\n4,5\n", "row 2: x is 'nan'"),
        ("x (m),y (km)\n1,2\n", "mixes km and m"),
        ("1,2,3,2\n4,5,6\n", "row 2: coupling is missing"),
        ("1,2,3\n4,five,6\n", "row 2: y is 'five'"),
        ("one,two,3\n4,5,6\n", "row 1: x is 'one'"),
        ("7\n4,5,6\n", "row 1: y is missing"),
        ("1,2,nan\n", "row 1: value is 'nan'"),
        ("1,2,1e999\n", "row 1: value"),
        ("1,2,-3\n", "row 1: value"),
        ("1,2,3,1.5\n", "row 1: coupling"),
        ("x,y,radius\n1,2,0\n", "row 2: radius: must be a number"),
        ("x,y,hidden\n1,2,maybe\n", "row 2: hidden: must be true or false"),
        ("x,y,radius,Radius\n1,2,3,4\n", "two columns are called radius"),
        ("x (m),y,radius (km)\n1,2,3\n", "mixes km and m"),
        ("x,y,value,X\n1,2,3,2\n", "two columns"),
        ("x,y,value\n1,5,2,3\n", "row 2: more cells"),
        ("1,5,2,5,3,5\n", "more columns"),
        ("1.5;2;1,000\n", "decimals or thousands"),
        ("1\t2\t1,000\n", "decimals or thousands"),
        ("1,2,3\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_invalid_or_ambiguous_file_raises_an_error_with_its_name_and_the_cause(
    content, expected_message
):
    with pytest.raises(InputError, match="file.csv") as error_info:
        read_csv(content)
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    "content, expected_message",
    [
        ("0,0,1,1\n1,0,2,2\n1,0,3,3\n", "row 3: rover 0 has step 1 twice"),
        ("0,0,1,1\n1,0,2,2\n0,1,3,3\n", "rover 1 has no step 1"),
        ("1,0,1,1\n2,0,2,2\n", "no step 0"),
        ("0,0,1,1\n", "only step 0"),
    ],
)
def test_paths_must_form_exactly_one_complete_episode(content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_csv(content, read_paths)


def test_world_files_determine_the_positions_and_the_counts(mal):
    Path("pois.csv").write_text("1,24,10,1,0\r\n48,26,7,2,0\r\n")
    Path("rovers.csv").write_text("19,17,90\n27,29,180\n")
    command_line = (
        "rovers train --poi-file pois.csv --rover-file rovers.csv --generations 5 --worlds 3"
    )
    mal(command_line).assert_refused("pois.csv, row 1", "--size 48")
    mal(command_line + " --size 50 --rovers 3").assert_refused("--rovers", "rovers.csv")
    mal(command_line + " --size 50 --resample-worlds").assert_refused("nothing to redraw")
    trace = mal_cli.load(mal(command_line + " --size 50 --json").json["trace"])
    assert (trace["poi_position"] == [(1, 24), (48, 26)]).all()
    assert (trace["poi_coupling"] == [1, 2]).all()
    assert (trace["path"][..., 0, :] == [(19, 17), (27, 29)]).all()
    assert (trace["start_facing"] == [(0, 1), (-1, 0)]).all()
    assert len(np.unique(trace["score"][0], axis=0)) == 3, "the replicates are independent"

    resampled_trace = mal_cli.train(
        poi_file="pois.csv", size=50, resample_worlds=True, generations=1, worlds=1
    )
    assert (resampled_trace["poi_value"] == [10, 7]).all()
    assert len(np.unique(resampled_trace["start_position"][0], axis=0)) == 16


def test_editing_an_input_file_prevents_reuse_of_the_old_trace(mal):
    command_line = "rovers train --poi-file pois.csv --generations 2 --json"
    reports = []
    for value in 3, 4:
        Path("pois.csv").write_text(f"1,2,{value}\n")
        reports.append(mal(command_line).json)
    assert reports[0]["trace"] != reports[1]["trace"] and reports[0]["runs"] != reports[1]["runs"]
    assert len(mal("compare runs --json").json["groups"]) == 2
    Path("pois.csv").write_text("1,2,5\n")
    mal(command_line, "--out", reports[0]["trace"]).assert_refused("another experiment")


@pytest.mark.parametrize(
    "name, reader, expected",
    [
        ("total_row", read_pois, [(3.5, 4.25, 2), (9.5, 3.5, 7)]),
        ("commented_row", read_pois, [(3, 4, 5)]),
        ("units_row", read_pois, [(3, 4, 2)]),
        ("no_values", read_pois, [(4, 2, 1), (9.5, 3.5, 1)]),
        ("heading_rad", read_rovers, [(5, 5, pytest.approx(90, abs=0.001))]),
        ("units_spaces", read_rovers, [(5, 7, 0), (9, 3, 0)]),
    ],
)
def test_totals_comments_and_units_are_not_parsed_as_data(name, reader, expected):
    points = read_csv((FIXTURE_DIRECTORY / f"{name}.csv").read_bytes(), reader)
    assert [point[1:4] for point in points] == expected


@pytest.mark.parametrize(
    "header",
    ["x,y,heading_rad", "x,y,Heading in radians", "x,y,heading/rad", "x,y,heading\nm,m,rad"],
)
def test_radians_are_converted_to_degrees(header):
    assert read_csv(f"{header}\n1,2,{np.pi}\n", read_rovers)[0].heading == pytest.approx(180)


def test_a_heading_in_an_unknown_unit_is_rejected():
    with pytest.raises(InputError, match="heading is in 'mils'"):
        read_csv("x,y,heading (mils)\n1,2,3\n", read_rovers)


@pytest.mark.parametrize(
    "content",
    [
        "0,0\n9,0\n0,9\n9,9\n",
        "1,1\n2,2\n3,3\n",
        "2,2\n8,2\n2,8\n8,8\n5,5\n",
        "3.5,4,2\n9,3.5,7\n12.5,7.5,9\n",
        "12.5,7.5,9\n3.5,4,2\n9,3.5,7\n",
        "1,4,2\n9,3,7\n4,1,1\n4.67,2.67,3.33\n",
    ],
)
def test_an_unlabelled_row_is_data_even_if_it_is_a_sum_or_a_mean(content):
    assert len(read_csv(content, read_rovers)) == content.count("\n")


def test_radius_hidden_speed_range_and_scout_cells_may_be_empty_or_keywords():
    pois = read_csv("Hidden;x;y;Radius\nYES;1;2;1,5\n;3;7;\n0;9;4;Unlimited\n")
    assert [poi[-2:] for poi in pois] == [(1.5, True), (None, False), (np.inf, False)]
    rovers = read_csv("x,y,speed,range,scout\n5,5,2,inf,true\n5,5,,none,1\n5,5,0,5,\n", read_rovers)
    assert [rover[-3:] for rover in rovers] == [(2, np.inf, 1), (None, np.inf, 1), (0, 5, 0)]


def test_every_column_is_accessible_by_its_normalised_name():
    content = "x,y,value,Visit Order,max-turn,kind,hidden\n1,2,3,2,,rock,no\n7,1,4,1,9,ice,yes\n"
    columns = read_csv(content, read_poi_columns)
    assert list(columns) == ["value", "visit_order", "max_turn", "kind", "hidden"]
    assert columns["visit_order"].dtype == np.float32 and columns["hidden"].dtype == bool
    assert columns["kind"].tolist() == ["rock", "ice"]
    np.testing.assert_equal(columns["max_turn"], [np.nan, 9])
    assert read_csv("1,2,3,1,0.5\n", read_poi_columns)["hazard"] == 0.5
    assert read_csv("x,y,heading_turns\n1,2,0.5\n", read_rover_columns)["heading"] == 180


def test_extra_columns_are_retained_and_reported_as_unused(mal):
    table = read_csv("x,y,value,Depth (m),type\n3,4,2,1.5,rock\n8,8,0,2,ice\n", read_poi_table)
    assert table.columns["depth"].tolist() == [1.5, 2] and "type" not in table.columns
    result = mal(
        "rovers score --poi-file file.csv --json --paths", FIXTURE_DIRECTORY / "wide_paths.csv"
    )
    assert "unused columns: depth, type" in result.stderr
    assert result.json["global"] == pytest.approx(2 / 4 + 2 / 1)


@pytest.mark.parametrize(
    "content",
    [
        "rover_0_x,rover_0_y,rover_1_x,rover_1_y,\n0,1,2,3\n4,5,6,7\n",
        "step,x1,x0,y1,y0\n1,6,4,7,5\n0,2,0,3,1\n",
        "step,rover,x,y\n1,1,6,7\n0,0,0,1\n0,1,2,3\n1,0,4,5\nTotal,,12,16\n",
    ],
)
def test_wide_and_long_path_formats_give_the_same_positions(content):
    assert read_csv(content, read_paths).positions.tolist() == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]


def test_an_invalid_cell_in_the_last_chunk_of_a_long_file_is_reported():
    rows = "".join(f"{step},0,1.5,2\n" for step in range(9000))
    assert len(read_csv(rows + "#9000,0,1,2\n", read_paths).positions) == 9000
    with pytest.raises(InputError, match="row 9001: x is 'nan'"):
        read_csv(rows + "9000,0,nan,2\n", read_paths)


def test_score_rejects_an_overridden_coupling_and_mixed_units(mal):
    Path("pois.csv").write_text("x (km),y (km),value,coupling\n1,2,3,1\n")
    Path("paths.csv").write_text("step,rover,x_m,y_m\n0,0,1,1\n1,0,2,2\n")
    command_line = "rovers score --poi-file pois.csv --paths paths.csv"
    mal(command_line, "--coupling", 2).assert_refused("--coupling 2", "pois.csv")
    mal(command_line).assert_refused("in km", "in m")


@pytest.mark.parametrize(
    "name, expected_values, expected_note",
    [
        ("not_a_total.csv", [1, 2, 3], ""),
        ("cooling.csv", [1, 2], "unused columns: cooling."),
        ("one_line_pois.txt", [11], "no header, so it is read as 1 row of x, y, value, coupling."),
    ],
)
def test_a_valid_file_trains_with_a_note_on_how_it_was_read(
    name, expected_values, expected_note, mal
):
    result = mal(
        "rovers train --generations 1 --worlds 1 --json --poi-file", FIXTURE_DIRECTORY / name
    )
    assert mal_cli.load(result.json["trace"])["poi_value"][0, 0].tolist() == expected_values
    notes = [line for line in result.stderr.splitlines() if name in line]
    assert notes == ([f"{FIXTURE_DIRECTORY / name}: {expected_note}"] if expected_note else [])


def test_notes_report_a_missing_value_column_and_the_columns_only_user_functions_read(mal):
    Path("p.csv").write_text("x,y,worth,hazard\n1,2,3,1\n")
    command_line = "rovers train --generations 1 --worlds 1 --poi-file p.csv"
    mal(command_line).assert_refused("p.csv, row 2: nothing reads the hazard")
    notes = mal(
        command_line, "--reward", f"{FIXTURE_DIRECTORY}/functions.py:broadcast_score"
    ).stderr
    assert "each POI is worth 1" in notes and "your own functions can read: worth, hazard" in notes


def test_paths_without_a_header_log_the_inferred_columns(mal):
    Path("paths.csv").write_text("0,0,1,1\n1,0,2,2\n")
    notes = mal(
        "rovers score --paths paths.csv --poi-file", FIXTURE_DIRECTORY / "one_poi.csv"
    ).stderr
    assert "paths.csv: no header, so it is read as 2 rows of step, rover, x, y." in notes
