"""Arrays, dicts of columns and DataFrames passed from Python instead of CSV files."""

import numpy as np
import pandas as pd
import pytest

import mal_cli
from mal_cli.config.validators import FileValidator
from mal_cli.rovers.world_files import read_pois, read_rovers


def test_every_table_type_preserves_full_precision_and_all_rows():
    rows = np.array([[1 / 3, 2, 1], [4, 0.1, 2], [4 + 1 / 3, 2.1, 3]])  # the last row is a sum
    columns = dict(zip(["X", "y", "value"], rows.T, strict=True))
    frame = pd.DataFrame(columns)
    for data in rows, rows.tolist(), columns, frame, frame.to_records(False), pd.DataFrame(rows):
        assert [
            list(poi[1:4]) for poi in read_pois(FileValidator().parse_value(data))
        ] == rows.tolist()
    rovers = pd.DataFrame(dict(x=[1, 2], y=[3, 4], range=[np.inf, None], scout=[True, False]))
    assert [rover[-2:] for rover in read_rovers(FileValidator().parse_value(rovers))] == [
        (np.inf, 1),
        (None, 0),
    ]
    report = mal_cli.score([[0, 0, 8]], [[[3, 0], [2, 0]], [[9, 9], [4, 0]]])
    assert report["difference"] == [1.5, 0]


@pytest.mark.parametrize(
    "data, expected_message",
    [
        ([1, 2], "shape"),
        ([[1, np.nan]], "row 0: y is missing"),
        (np.ones((2, 6)), "6 columns"),
        (np.ones((0, 3)), "no rows"),
        ({"x": [1], "y": [1, 2]}, "same length"),
        ({"a": [1], "b": [1]}, "needs the columns x, y"),
    ],
)
def test_invalid_tables_are_rejected(data, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        read_pois(FileValidator().parse_value(data))
