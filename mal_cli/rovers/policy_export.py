"""Export of a champion team as a Python file whose only dependency is NumPy."""

import textwrap
from pathlib import Path

from mal_kernels.runtime.lanes import Array

from ..atomic_io import write_atomically
from ..errors import InputError
from .replay import ReplayedEpisode

_SENSOR_KINDS = "POIs", "other rovers", "scouts"
_FILE_SIGNATURE = '"""A champion team from mal.'  # identifies a file that may be overwritten
_FILE_TEMPLATE = '''{signature} It needs only NumPy.

An observation is an array [kind, sector], which may be flattened. The kinds are {kinds}.
The {sector_count} sectors run counter-clockwise from {forward_axis}. Moves use the same frame.
"""

import numpy as np

REWARD, WORLD = {reward!a}, {world}  # the run that trained the team
SHAPES = ({observation_size},), ({kind_count}, {sector_count})  # the valid observation shapes


def act(observation, rover=0, last_move=(0.0, 0.0)):
    """Return one rover's move (dx, dy).

    Args:
        observation: The rover's sensor readings, in one of the `SHAPES`.
        rover: The rover's index in the team.
        last_move: The result for this rover at the previous step, or (0, 0) at the first step.
    """
    shape = tuple(size for size in np.shape(observation) if size != 1)
    if shape not in SHAPES:
        raise ValueError(f"observation must be {{SHAPES[0]}} or {{SHAPES[1]}}, not {{shape}}")
    if np.shape(last_move) != (2,):
        raise ValueError(f"last_move must be (dx, dy), not of shape {{np.shape(last_move)}}")
    if not 0 <= rover < len(SPEED):
        raise ValueError(f"rover must be from 0 to {{len(SPEED) - 1}}, not {{rover}}")
    speed = SPEED[rover]
    inputs = np.ravel(observation).astype(float)
    previous_action = np.divide(last_move, speed or 1)
    return speed * policy(WEIGHTS[rover], inputs, previous_action)


{policy_source}

SPEED = {speeds}  # [rover]: the maximum move along an axis
WEIGHTS = np.array([  # [rover, weight]
{weight_rows}
], np.float32)
'''


def _format_weight_rows(policy_weights: Array) -> str:
    """Return `policy_weights`, [rover, weight], as one wrapped list literal per rover."""
    rows = (f"[{', '.join(map(str, rover_weights))}]," for rover_weights in policy_weights)
    return "\n".join(
        textwrap.fill(row, 99, initial_indent=" " * 4, subsequent_indent=" " * 5) for row in rows
    )


def write_policy_file(episode: ReplayedEpisode, path: Path) -> None:
    """Write the champion of `episode` to `path`, overwriting only a previously exported file."""
    if path.exists() and not path.read_bytes().startswith(_FILE_SIGNATURE.encode()):
        raise InputError(
            f"{path} already exists and is not an exported champion; specify a different --out"
        )
    settings = episode.settings
    kind_count = settings.sensor_shape.kind_count
    source = _FILE_TEMPLATE.format(
        signature=_FILE_SIGNATURE,
        sector_count=settings.sectors,
        kind_count=kind_count,
        observation_size=settings.sensor_shape.size,
        forward_axis="the rover's heading" if settings.frame == "heading" else "+x",
        kinds=", ".join(_SENSOR_KINDS[:kind_count]),
        reward=episode.reward,
        world=int(episode.world),
        policy_source=settings.build_policy().generate_numpy_source(settings.spec),
        speeds=settings.max_moves,
        weight_rows=_format_weight_rows(episode.policy_weights),
    )
    write_atomically(path, source.encode())
