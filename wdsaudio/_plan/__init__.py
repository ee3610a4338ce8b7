"""Pure functions from arrays, settings and a position to the clips of each batch on each rank.

mixture    which clips an epoch draws, laid out in one line. `passes` and `weighted` are further kinds
schedules  which places of that line each rank gets at each step
epoch      the batches of one epoch, with each clip's randomness
cursor     where a job stands, and `state`, the same as plain data
"""

from .clips import CLIP_MASK, SOURCE_SHIFT
from .epoch import PlannedBatch

__all__ = ["CLIP_MASK", "SOURCE_SHIFT", "PlannedBatch"]
