"""Pure functions from index, settings and position to the clips of each batch on each rank."""

from .epoch import EpochPlan, PlannedBatch
from .lengths import Lengths, Speeds
from .mixture import Mixture, Share, apportion
from .planner import Planner
from .position import Hardware, Phase, Position
from .sources import CLIP_MASK, SOURCE_SHIFT, block_bounds, default_buffer

__all__ = [
    "CLIP_MASK",
    "SOURCE_SHIFT",
    "EpochPlan",
    "Hardware",
    "Lengths",
    "Mixture",
    "Phase",
    "PlannedBatch",
    "Planner",
    "Position",
    "Share",
    "Speeds",
    "apportion",
    "block_bounds",
    "default_buffer",
]
