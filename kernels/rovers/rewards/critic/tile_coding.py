"""A tile coding of each rover's cumulative displacement, with a value and visit count per cell."""

from typing import NamedTuple

from numpy import float32, uint32

from ....runtime.compiler import inline
from ....runtime.lanes import Array, View, lanes, view_as_vectors
from ....runtime.vector import LANES, Vector, fma, splat
from ...arrays import X, Y
from ...dynamics import rotate_move

_CELL_WIDTHS = (4.0, 2.5238, 1.5924, 1.0048, 0.634, 0.4)  # Per tiling, in maximum move lengths.
TILING_COUNT = len(_CELL_WIDTHS)
_CELLS_PER_AXIS = 16  # A tiling is periodic beyond this.
CELL_COUNT = TILING_COUNT * _CELLS_PER_AXIS * _CELLS_PER_AXIS

_PRIOR_VISITS = 30.0  # A pseudocount that is added to every cell's visit count.
_DAMPING = 8.0  # Extra weight of this generation's visits, as all tilings are updated together.
_VISIT_DECAY = 0.94  # Per generation.
_ROUNDING_BIAS = 1.5 * 2**23  # Adding this to a float32 rounds it to an integer.

# The rows of `TileCodings.scratch`. Prediction and fitting use row 0 at different times.
_VISIT_FRACTION = 0
_ERROR_SUM, _NEW_VISITS = 0, 1


class TileCodings(NamedTuple):
    """The learned state of all rovers' tile codings, and scratch buffers for one rover."""

    values: Array  # [rover, cell]
    visit_counts: Array  # [rover, cell]: exponentially decayed
    # [step, tiling, lane]: scratch buffer for the cells along one block's paths.
    cell_indices: Array
    scratch: Array  # [2, cell]


@inline
def _round_and_wrap(coordinate: Vector) -> Vector:
    """Return the integer nearest to `coordinate`, modulo `_CELLS_PER_AXIS`."""
    rounded = coordinate + _ROUNDING_BIAS - _ROUNDING_BIAS
    centred = rounded - (_CELLS_PER_AXIS - 1) / 2
    quotient = fma(centred, 1 / _CELLS_PER_AXIS, _ROUNDING_BIAS) - _ROUNDING_BIAS
    return fma(quotient, -_CELLS_PER_AXIS, rounded)


@inline
def compute_cell_indices(
    tiles: TileCodings, actions: View, rover: int, inverse_speed: float, uses_heading_frame: bool
) -> None:
    """Store in `tiles.cell_indices` the active cell of each tiling after each action of `rover`.

    Args:
        tiles: The tile codings.
        actions: [step, rover, (x, y)]. The commanded moves of one block.
        rover: The index of the rover.
        inverse_speed: 1 / the rover's maximum move length.
        uses_heading_frame: Whether `actions` are in the frame of the rover's heading.
    """
    cell_indices = lanes(tiles.cell_indices)
    x, y, cos, sin = splat(0), splat(0), splat(1), splat(0)
    for step in range(len(cell_indices)):
        dx, dy = actions[step, rover, X] * inverse_speed, actions[step, rover, Y] * inverse_speed
        if uses_heading_frame:
            dx, dy, cos, sin = rotate_move(dx, dy, cos, sin)
        x, y = x + dx, y + dy
        for tiling in range(TILING_COUNT):
            column = _round_and_wrap(fma(x, 1 / _CELL_WIDTHS[tiling], 0.618 * tiling - 0.2))
            row = _round_and_wrap(fma(y, 1 / _CELL_WIDTHS[tiling], 0.414 * tiling + 0.1))
            cell_indices[step, tiling] = fma(
                column + tiling * _CELLS_PER_AXIS, _CELLS_PER_AXIS, row
            )


@inline
def compute_visit_fractions(tiles: TileCodings, rover: int) -> None:
    """Store visits / (visits + prior), in [0, 1), for each cell of `rover` in `tiles.scratch`."""
    visits = view_as_vectors(tiles.visit_counts)[rover]
    for index in range(len(visits)):
        visit_fraction = visits[index] / (visits[index] + _PRIOR_VISITS)
        view_as_vectors(tiles.scratch)[_VISIT_FRACTION, index] = visit_fraction


@inline
def subtract_tile_predictions(
    tiles: TileCodings, rover: int, block: int, lane: int, errors: View
) -> tuple[float32, float32]:
    """Subtract the predictions of `tiles` for `rover` from `errors[:, block, lane]`.

    Call `compute_visit_fractions` and `compute_cell_indices` first.

    Returns:
        The sums of the active cells' values and of their visit fractions over the episode.
    """
    cell_indices = lanes(tiles.cell_indices)
    total_prediction = total_visit_fraction = float32(0)
    for step in range(len(cell_indices)):
        prediction = visit_fraction = float32(0)
        for tiling in range(TILING_COUNT):
            cell = uint32(cell_indices[step, tiling, lane])
            prediction += tiles.values[rover, cell]
            visit_fraction += tiles.scratch[_VISIT_FRACTION, cell]
        errors[step, block, lane] -= prediction
        total_prediction += prediction
        total_visit_fraction += visit_fraction
    return total_prediction, total_visit_fraction


@inline
def fit_tile_coding(
    tiles: TileCodings,
    actions: View,
    rover: int,
    inverse_speed: float,
    uses_heading_frame: bool,
    team_count: int,
    errors: View,
) -> None:
    """Add to each cell's value its summed error divided by its damped, decayed visit count.

    Args:
        tiles: Updated in place.
        actions: [block, step, rover, (x, y)]. The commanded moves.
        rover: The index of the rover.
        inverse_speed: 1 / the rover's maximum move length.
        uses_heading_frame: Whether `actions` are in the frame of the rover's heading.
        team_count: The number of lanes in use, over all blocks.
        errors: [step, block]. The prediction errors of the rover's pool.
    """
    cell_indices, sums, sum_vectors = (
        lanes(tiles.cell_indices),
        tiles.scratch,
        view_as_vectors(tiles.scratch),
    )
    values, visits = (
        view_as_vectors(tiles.values)[rover],
        view_as_vectors(tiles.visit_counts)[rover],
    )
    for index in range(len(values)):
        sum_vectors[_ERROR_SUM, index] = sum_vectors[_NEW_VISITS, index] = 0
    for block in range(len(actions)):
        compute_cell_indices(tiles, actions[block], rover, inverse_speed, uses_heading_frame)
        for lane in range(min(LANES, team_count - block * LANES)):
            for step in range(len(cell_indices)):
                error = errors[step, block, lane]
                for tiling in range(TILING_COUNT):
                    cell = uint32(cell_indices[step, tiling, lane])
                    sums[_ERROR_SUM, cell] += error
                    sums[_NEW_VISITS, cell] += float32(1)
    for index in range(len(values)):
        new_visits = sum_vectors[_NEW_VISITS, index]
        visits[index] = fma(visits[index], _VISIT_DECAY, new_visits)
        damped_visits = fma(new_visits, _DAMPING, visits[index] + _PRIOR_VISITS)
        values[index] += sum_vectors[_ERROR_SUM, index] / damped_visits
