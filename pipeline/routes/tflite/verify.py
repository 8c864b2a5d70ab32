"""Compares each operator in LiteRT's reference kernels with the simulation, given LiteRT's own inputs to it.

Whole outputs would say little: a few values that round the other way spread into many levels in a deep network.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.errors import quoted
from pipeline.graph.runtime import Session
from pipeline.output.manifest import Port
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.simulate import part_simulation
from pipeline.routes.tflite.litert import LiteRT
from pipeline.routes.tflite.rules import Written

LEVELS, LEVELS_ROUNDED_AGAIN = 1, 2
_FLOAT_NOISE = 0.01  # of a level


def are_alike(contents: bytes, in_onnx_order: bytes, ports: Sequence[Port], picture: np.ndarray) -> bool:
    """Whether the two files give the very same outputs."""
    first, second = (
        litert({ports[0].name: picture})
        for litert in (LiteRT(contents, ports), LiteRT(in_onnx_order, ports, onnx_order=True))
    )
    return all(np.array_equal(first[name], second[name]) for name in first)


def faults(
    contents: bytes,
    written: Written,
    network: Network,
    ranges: Ranges,
    ports: Sequence[Port],
    picture: np.ndarray,
) -> Iterator[str]:
    """Raises DoesNotRun if LiteRT refuses the file."""
    litert, places = LiteRT(contents, ports, reference=True), written.graph.places()
    at_ports = litert({network.input: picture}) | {
        network.input: ranges.encoding(network.input).rounded(picture)
    }

    def read(name: str) -> np.ndarray:
        value = written.values[name]
        return np.asarray(
            value.read(litert.tensor(places[value.tensor])), network.types[name].numpy(), order="C"
        )

    for name, values in at_ports.items():
        if not np.array_equal(values, read(name)):
            yield f"port {quoted(name)} does not hold its tensor's values"
    for layer, rounds_again in written.layers.items():
        session = Session(part_simulation(network, [layer], ranges), layer.outputs, threads=1)
        for name, wanted in session({name: read(name) for name in session.inputs}).items():
            got, own = read(name), written.values[name].tensor.encoding
            simulated = ranges.encoding(name) if name in ranges.tensors else None
            level = max((one.scale for one in (own, simulated) if one), default=1e-9)
            if simulated:  # an encoding that TFLite fixes may reach further
                got = got.clip(*simulated.range)
            limit = LEVELS_ROUNDED_AGAIN if rounds_again or own != simulated else LEVELS
            if (levels := float(np.abs(got - wanted).max(initial=0)) / level) > limit + _FLOAT_NOISE:
                yield f"{layer.op} {quoted(name)} is {levels:.1f} levels from the simulation, and may be {limit}"
