"""Upper limits on a world, which apply both to settings and to input files."""

MAX_WORLD_SIZE = 10_000  # up to this coordinate, the spacing of float32 values is below 0.001
MAX_POINT_COUNT = 10_000  # applies separately to rovers and to POIs
