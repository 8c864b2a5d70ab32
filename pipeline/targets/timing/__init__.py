"""Estimates how long a frame takes on the NPU, by the vendor compiler's model of it."""
