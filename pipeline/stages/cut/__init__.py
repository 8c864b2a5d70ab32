"""Where a model should end on the NPU, and its division there into a head and a tail."""
