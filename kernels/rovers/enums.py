"""The options that the rover kernels branch on."""

from enum import IntEnum

PoiScore = IntEnum("PoiScore", "INVERSE_SQUARE INVERSE BINARY")
OverTime = IntEnum("OverTime", "SUM BEST FINAL")
Sensor = IntEnum("Sensor", "SUM MEAN CLOSEST")
