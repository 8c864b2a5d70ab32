"""Where a model should end on the NPU, and its division there into a head and a tail."""

from pipeline.stages.cut.ranges import range_warnings

__all__ = ["range_warnings"]
