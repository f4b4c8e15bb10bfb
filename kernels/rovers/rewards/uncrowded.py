"""A baseline reward that does not depend on G: P / (1 + R)².

P and R are the sums of a rover's POI readings and rover readings.
"""

from ...runtime.lanes import Array, lanes
from ...runtime.stages import stage
from ...runtime.vector import splat
from ..arrays import POIS, ROVERS
from ..sensors import sum_readings


@stage
def compute_uncrowded_reward(
    iteration: int, entry: int, observations: Array, fitness: Array
) -> None:
    """Set `fitness` to the sum of P / (1 + R)² over the observations that precede each move.

    `observations` is [block, step + 1, rover, channel, sector, lane], and `fitness` is
    [block, rover, lane].
    """
    for block in range(len(fitness)):
        for rover in range(fitness.shape[1]):
            total = splat(0)
            for step in range(observations.shape[1] - 1):
                observation = lanes(observations)[block, step, rover]
                crowding = 1 + sum_readings(observation[ROVERS])
                total += sum_readings(observation[POIS]) / (crowding * crowding)
            lanes(fitness)[block, rover] = total
