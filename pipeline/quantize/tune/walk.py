"""Runs a float and a quantized network side by side, layer by layer, on as many pictures as fit in memory.

Early layers have large maps, so few pictures fit, and few give examples enough. As the maps shrink, the other
pictures join: they run through the layers so far in one go.
"""

from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.graph.runtime import Session, Tensors, with_arenas
from pipeline.quantize.memory import bytes_by_layer, last_readers
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import shared_out
from pipeline.quantize.simulate import part_simulation
from pipeline.quantize.tune.teacher import Teacher

HELD_BYTES = 800_000_000  # of all pictures' tensors
FEWEST = 2  # pictures, even if they take more
LOOK_AHEAD = 0.1  # pictures join only if there is room for them through this share of the layers


def pictures_by_layer(network: Network, total: int) -> list[int]:
    """How many pictures each layer gets. Joining takes time, so it doubles them at least, or brings the last."""
    room = [min(max(HELD_BYTES // max(2 * size, 1), FEWEST), total) for size in bytes_by_layer(network)]
    counts, held, ahead = [], 0, 1 + int(LOOK_AHEAD * len(room))
    for at, now in enumerate(room):
        lasting = min(room[at : at + ahead])
        held = lasting if lasting >= min(2 * held, total) else min(held, now)
        counts.append(held)
    return counts


class Walk:
    """`floats` and `rounded` hold each picture's tensors that are in use. `student` may change on the way."""

    def __init__(
        self, teacher: Teacher, student: Network, ranges: Ranges, pictures: Sequence[np.ndarray]
    ) -> None:
        self._teacher, self._student, self._ranges, self._pictures = teacher, student, ranges, pictures
        self._counts = dict(zip(student.layers, pictures_by_layer(student, len(pictures)), strict=True))
        self._done, self._passed = last_readers(student), list[Layer]()
        self._in_use = [student.input]
        self.floats: list[Tensors] = []
        self.rounded: list[Tensors] = []

    def teach(self, layer: Layer) -> None:
        """Adds the layer's float results."""
        count = self._counts[layer]
        del self.floats[count:], self.rounded[count:]
        if count > len(self.floats):
            self._join(count)
        _advance(self._teacher.part([layer]), layer, self.floats)

    def inputs_of(self, layer: Layer) -> list[np.ndarray]:
        """Returns the layer's quantized input on each picture, behind the converter if it needs one."""
        ranges, name = self._ranges, layer.inputs[0]
        held, own = [values[name] for values in self.rounded], ranges.format_of(layer)
        is_converted = own != ranges.format_of(self._student.producer.get(name))
        return list(map(ranges.encoding(name, own).rounded, held)) if is_converted else held

    def follow(self, layer: Layer) -> None:
        """Adds its quantized results, and drops what no later layer reads."""
        _advance(part_simulation(self._student, [layer], self._ranges), layer, self.rounded)
        self._passed.append(layer)
        self._in_use = [name for name in (*self._in_use, *layer.outputs) if name not in self._done[layer]]
        for values in (*self.floats, *self.rounded):
            for name in self._done[layer]:
                del values[name]

    def _join(self, count: int) -> None:
        source, first = self._student.input, len(self.floats)
        made = [name for name in self._in_use if name != source]
        sessions = made and [
            Session(self._teacher.part(self._passed), made, optimise=True, threads=1),
            Session(part_simulation(self._student, self._passed, self._ranges), made, threads=1),
        ]
        for held in (self.floats, self.rounded):
            held += [{} for _ in range(first, count)]

        def run(row: int) -> None:
            picture = self._pictures[first + row]
            inputs = picture, self._ranges.encoding(source).rounded(picture)
            for at, (held, given) in enumerate(zip((self.floats, self.rounded), inputs, strict=True)):
                values = {source: given} | (sessions[at]({source: given}) if sessions else {})
                held[first + row] = {name: values[name].copy() for name in self._in_use}

        shared_out(run, count - first)


def _advance(model: onnx.ModelProto, layer: Layer, held: list[Tensors]) -> None:
    with with_arenas(False):  # which a result would keep alive
        session = Session(model, layer.outputs, optimise=True, threads=1)
    shared_out(lambda row: held[row].update(session(held[row])), len(held))
