"""Where a model should end on the NPU, and its division there into a head and a tail."""

from pipeline.cutting.ranges import range_warnings

__all__ = ["range_warnings"]
