"""How the NPU stores a tensor: one scale and zero point for all its values, chosen by Acuity's rules."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.targets.chips import Quantization


@dataclass(frozen=True)
class Encoding:
    """real = (stored - zero_point) * scale. In fixed point, the zero point is 0 and the scale is 2 ** -fl."""

    dtype: Quantization
    scale: float
    zero_point: int

    @classmethod
    def for_range(cls, low: float, high: float, dtype: Quantization) -> "Encoding":
        low, high = min(float(low), 0.0), max(float(high), 0.0)
        if low == high:
            return cls(dtype, 1.0, 0)
        if dtype == "uint8":
            scale = float(np.float32((high - low) / 255))
            return cls(dtype, scale, int(np.rint(-low / scale)))
        fl = np.iinfo(dtype).bits - 1 - math.ceil(math.log2(max(-low, high)))
        return cls(dtype, 2.0**-fl, 0)

    @property
    def fl(self) -> int:
        """The fraction length of a fixed-point encoding."""
        return round(-math.log2(self.scale))

    def quantize(self, values: np.ndarray) -> np.ndarray:
        bounds = np.iinfo(self.dtype)
        stored = np.rint(values / np.float32(self.scale)) + self.zero_point
        return np.clip(stored, bounds.min, bounds.max).astype(self.dtype)

    def dequantize(self, stored: np.ndarray) -> np.ndarray:
        return (stored.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """The values as they come back from storage."""
        steps = np.rint(values / np.float32(self.scale))
        return np.clip(steps, *self.steps) * np.float32(self.scale)

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest value that it can store."""
        return self.steps[0] * self.scale, self.steps[1] * self.scale

    @property
    def steps(self) -> tuple[int, int]:
        """The ends of its range, in units of its scale."""
        bounds = np.iinfo(self.dtype)
        return bounds.min - self.zero_point, bounds.max - self.zero_point
