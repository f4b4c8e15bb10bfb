"""Copying between lanes and the arrays [env, ...] of an external learner. One lane is one env."""

from ..learning.trajectories import get_recorded_step
from ..runtime.compiler import inline
from ..runtime.lanes import Array, View, flatten_view, lanes
from ..runtime.stages import Stage, call_stage, stage
from ..runtime.vector import LANES, clip


@inline
def _unpack_block(source: View, block: int, first_column: int, rows: Array) -> None:
    """Copy `source`, [column], to the rows of the envs of `block`, from `first_column` on."""
    for lane in range(min(LANES, len(rows) - block * LANES)):
        row = rows[block * LANES + lane, first_column:]
        for column in range(len(source)):
            row[column] = source[column, lane]


@stage
def unpack_lanes(_: int, __: int, packed: Array, rows: Array) -> None:
    """Copy `packed`, [block, column, lane], to `rows`, [env, column]."""
    for block in range(len(packed)):
        _unpack_block(lanes(packed)[block], block, 0, rows)


@stage
def record_moves(step: int, _: int, moves: Array, max_moves: Array, actions: Array) -> None:
    """Write `moves`, [env, (rover, axis)], clipped to `max_moves`, to `actions` at `step - 1`."""
    for block in range(len(actions)):
        target = flatten_view(lanes(actions)[block, step - 1])
        for lane in range(min(LANES, len(moves) - block * LANES)):
            row = moves[block * LANES + lane]
            for column in range(len(target)):
                target[column, lane] = row[column]
        for column in range(len(target)):
            max_move = max_moves[column >> 1]
            target[column] = clip(target[column], -max_move, max_move)


@stage
def observe_and_unpack(
    block: int, step: int, observe: Stage, observations: Array, rows: Array
) -> None:
    """Run `observe` at `block` and `step`, and copy `observations` to `rows`.

    `rows` is [env, (rover, sensor)]. The copy is made at once, since `observations` may hold only
    the current block.
    """
    call_stage(observe, block, step)
    readings = flatten_view(get_recorded_step(observations, block, step))
    _unpack_block(readings, block, 0, rows)


@stage
def shorten_paths(step: int, _: int, paths: Array, short_paths: Array) -> None:
    """Fill `short_paths` with episodes that end at the positions of `paths` at `step`.

    If they have fewer steps than that, the last step jumps there. If they have more, the rovers
    then stand still.
    """
    last_step = short_paths.shape[1] - 1
    for block in range(len(paths)):
        for short_step in range(last_step + 1):
            source_step = step if short_step == last_step else min(short_step, step)
            positions = flatten_view(lanes(paths)[block, source_step])
            for column in range(len(positions)):
                flatten_view(lanes(short_paths)[block, short_step])[column] = positions[column]
