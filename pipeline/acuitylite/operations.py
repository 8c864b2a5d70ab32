"""Reads the operations, with their cycles, that the compiler prints while it exports a network."""

import math
import re
from dataclasses import dataclass, replace

_BLOCK = re.compile(r"\*Show Perf\*+\n(.*?)\*Show Perf End", re.DOTALL)
_SOURCE = re.compile(r"upstream_operation_id:(\d+) .*?\(upstream_layer_id:(\d+)")
# The most cycles that a Transpose on the tensor processors is believed to take. Usually a value takes under one.
_MOST_FOR_A_VALUE, _MOST_FOR_A_START = 4, 50_000

Key = tuple[int, int]  # the compiler's numbers for a layer, and for one of its operations


@dataclass(frozen=True)
class Operation:
    layer: str  # the compiler's word for the kind of layer; it keeps no name of the model's
    engine: str
    read: int  # values
    written: int
    cycles: int
    sources: tuple[Key, ...]

    @property
    def is_overcounted(self) -> bool:
        """For several chips, the compiler's count for some Transposes grows with the square of their size."""
        most = _MOST_FOR_A_START + _MOST_FOR_A_VALUE * max(self.read, self.written)
        return self.engine == "TP" and "Transpose" in self.layer and self.cycles > most


def operations_in(printed: str) -> dict[Key, Operation]:
    """In running order. One that the compiler computes in tiles is printed for each, and counts as their sum."""
    found: dict[Key, Operation] = {}
    for block in _BLOCK.findall(printed):
        fields = dict(re.findall(r"(\w+): ?(\S+)", block))
        key, cycles = (int(fields["layer_id"]), int(fields["operation_id"])), int(fields["CycleCount"])
        if key in found:
            found[key] = replace(found[key], cycles=found[key].cycles + cycles)
            continue
        read, written = (
            math.prod(int(fields.get(f"{side}Image{axis}", 0)) for axis in "XYZ")
            for side in ("OrigIn", "Out")
        )
        sources = tuple((int(layer), int(operation)) for operation, layer in _SOURCE.findall(block))
        engine = fields["operation_target"].rpartition("_")[2]
        found[key] = Operation(fields["layer_name"], engine, read, written, cycles, sources)
    return found
