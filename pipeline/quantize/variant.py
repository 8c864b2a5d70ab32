"""A model with its ranges, as plain data that can be stored, and its simulation."""

from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.simulate import simulation
from pipeline.targets.encoding import Encoding


@dataclass(frozen=True)
class Variant:
    """What a converter is given. Tuning computes one, and `steps.py` scores it."""

    model: onnx.ModelProto
    ranges: Ranges
    frames: tuple[np.ndarray, ...] = ()  # pictures on which min-max calibration finds those ranges
    notes: tuple[str, ...] = ()  # what tuning did
    is_approximate: bool = False  # It gave up accuracy for speed, as the config asked.


@dataclass(frozen=True)
class Simulated:
    variant: Variant
    network: Network  # its layers, as the toolkit merges them
    sim: onnx.ModelProto

    @classmethod
    def of(cls, variant: Variant, network: Network | None = None) -> "Simulated":
        """A tuned model has nothing left to merge, so it needs no `network`."""
        network = network or Network(variant.model)
        return cls(variant, network, simulation(network, variant.ranges))

    @property
    def encodings(self) -> dict[str, Encoding]:
        """Returns those of the input and outputs. An output that stays float has none."""
        return self.variant.ranges.of_ports(self.network)
