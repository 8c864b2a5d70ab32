"""What each output should be, and how far a correct NPU may stray from that.

Two correct 8-bit implementations round a few values differently, and a deep network spreads that into far
more than one level. So the allowance is measured: twins of the simulation have every scale a
little off, and the float model and KSNN's show what quite other ranges could do.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from pipeline.board import readers
from pipeline.board.names import attached_output, converted_layer_names, pair
from pipeline.board.reference import Case, FlatSession, lengths, read_case
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.targets.encoding import Encoding

ROUNDING = 2.01  # levels: two, and a little for printing

_FLOAT_LEVELS = 255  # an output that stays float is as coarse as the 8-bit tensor before it
_FINEST_LEVELS = 2048  # float16 and six printed decimals are no finer, whatever int16 could hold
_TWINS = 3
_SCALES_OFF = 0.02


@dataclass(frozen=True)
class Expected:
    name: str
    shape: tuple[int, ...]
    values: np.ndarray
    encodings: tuple[Encoding, ...]  # those that the board may use for it
    level: float

    @property
    def size(self) -> int:
        return self.values.size


@dataclass(frozen=True)
class Allowance:
    """For one output: the RMS and the largest of the errors that may be left after rounding."""

    typical: float = 0
    largest: float = 0
    drift: float = 0  # the RMS error that rounding differently gives, with no margin

    def covers(self, error: np.ndarray, level: float) -> bool:
        excess = np.maximum(np.abs(error) - ROUNDING * level, 0)
        return not excess.any() or (rms(excess) <= self.typical and float(excess.max()) <= self.largest)


def rms(values: np.ndarray) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).mean()) if values.size else 0.0


class Simulation:
    """The folder's simulation, run on the right input and on any other."""

    def __init__(self, folder: Path, manifest: Manifest, case: Case, compiled: Path | None) -> None:
        self._folder, self._manifest, self._encoding = folder, manifest, case.encoding
        self._model = read_model(folder / paths.SIMULATION)
        self._session = FlatSession(self._model)
        self.knows_scales = compiled is not None
        toolkit = _toolkit_encodings(folder, manifest, compiled)
        self.outputs: list[Expected] = []
        for place, (port, values) in enumerate(zip(manifest.outputs, self.run(case.stored), strict=True)):
            by_ksnn = manifest.ksnn.encodings.get(port.name) if manifest.ksnn else None
            known = [toolkit.get(place)] if compiled else [port.encoding, toolkit.get(place), by_ksnn]
            encodings = tuple(dict.fromkeys(encoding for encoding in known if encoding))
            peak = float(np.abs(values).max())
            level = max(e.scale for e in (port.encoding, *encodings) if e) if port.encoding else 0
            level = max(level or peak / _FLOAT_LEVELS, peak / _FINEST_LEVELS, 1e-6)
            self.outputs.append(Expected(port.name, lengths(port), values, encodings, level))

    def run(self, stored: np.ndarray) -> list[np.ndarray]:
        return self._session(self._encoding.dequantize(stored))

    @cached_property
    def _others(self) -> list[FlatSession]:
        twins = [_twin(self._model, seed) for seed in range(_TWINS)]
        return [FlatSession(model) for model in (read_model(self._folder / paths.MODEL), *twins)]

    @cached_property
    def _ksnn(self) -> FlatSession | None:
        return FlatSession(read_model(self._folder / paths.KSNN_SIMULATION)) if self._manifest.ksnn else None

    def allowances(self, stored: np.ndarray, outputs: Sequence[np.ndarray]) -> list[Allowance]:
        """Around `outputs`, which the simulation gives for `stored`."""
        given = self._encoding.dequantize(stored)
        floats, *twins = (network(given) for network in self._others)
        by_ksnn = self._ksnn(given) if self._ksnn else floats
        # Where the folder has no simulation of what KSNN converts, only the size of its errors is known.
        accuracy = self._manifest.accuracy
        score = accuracy.tuned_without_ranges if accuracy and not self._ksnn else None
        shares = score.errors if score else {}
        found = []
        for place, (output, values) in enumerate(zip(self.outputs, outputs, strict=True)):
            errors = [run[place] - values for run in twins]
            # Few values give a poor measure of their own drift.
            margin = 1.5 + 6 / math.sqrt(values.size)
            others = floats[place] - values, by_ksnn[place] - values
            other_ranges = max(*map(rms, others), shares.get(output.name, 0) * rms(floats[place]))
            drift = max(map(rms, errors))
            # Where 8 bits ruin a network, that is no licence for anything at all.
            typical = max(margin * drift, min(margin * other_ranges, float(values.std()) / 2))
            largest = max(float(np.abs(error).max()) for error in (*errors, *others))
            found.append(Allowance(typical, max(2 * margin * largest, 8 * typical), drift))
        return found


@dataclass(frozen=True)
class BoardCheck:
    """What the host programs' `--check` needs to judge the outputs for input0.bin."""

    # For each output: a level, the error that rounding explains, and its allowance's `typical` and `largest`.
    allowances: tuple[tuple[float, float, float, float], ...]
    is_blind: bool  # the allowances are so wide that the outputs for a blank input would pass


def board_check(folder: Path, manifest: Manifest) -> BoardCheck:
    case = read_case(folder, manifest)
    simulation = Simulation(folder, manifest, case, None)
    allowances = simulation.allowances(case.stored, [output.values for output in simulation.outputs])
    rows = list(zip(simulation.outputs, allowances, simulation.run(np.zeros_like(case.stored)), strict=True))
    return BoardCheck(
        tuple(
            (output.level, ROUNDING * output.level, allowed.typical, allowed.largest)
            for output, allowed, _ in rows
        ),
        all(allowed.covers(blank - output.values, output.level) for output, allowed, blank in rows),
    )


def _twin(simulation: onnx.ModelProto, seed: int) -> onnx.ModelProto:
    """The simulation as if it had been calibrated on slightly other pictures."""
    twin, generator = onnx.ModelProto(), np.random.default_rng(seed)
    twin.CopyFrom(simulation)
    rounded = {node.input[0] for node in twin.graph.node if node.op_type == "Round"}
    # An int16 tensor is divided by its scale and rounded, since QuantizeLinear has 8 bits only.
    rounders = [
        node
        for node in twin.graph.node
        if node.op_type == "QuantizeLinear" or (node.op_type == "Div" and node.output[0] in rounded)
    ]
    scales = {node.input[1] for node in rounders if node.input[0] != twin.graph.input[0].name}
    for weight in twin.graph.initializer:
        if weight.name in scales:
            scale = numpy_helper.to_array(weight) * np.float32(1 + generator.uniform(0, _SCALES_OFF))
            weight.CopyFrom(numpy_helper.from_array(np.asarray(scale), weight.name))
    return twin


def _toolkit_encodings(folder: Path, manifest: Manifest, compiled: Path | None) -> dict[int, Encoding]:
    """By output: those of `compiled`, or else of what `prep convert` left."""
    converted = [folder / paths.ACUITYLITE / name for name in ("model.nb", "model.quantize")]
    path = compiled or next((path for path in converted if path.is_file()), None)
    if path is None:
        return {}
    listing = readers.read(path)
    if compiled and not any(tensor.dtype for tensor in listing.outputs):
        raise Refused(f"--compiled: {quoted(path)} holds no output's scale; give the .nb or nbg_meta.json")
    if listing.kind == "quantize":
        names = [port.name for port in manifest.outputs]
        places = {_place(tensor.name, names): tensor for tensor in listing.outputs}
    else:
        spellings = converted_layer_names(folder, manifest)
        paired = pair(manifest.outputs, listing.outputs, listing.counts.get("output"), spellings)
        places = {place: listing.outputs[at] for place, at in paired.items()}
    return {place: tensor.encoding for place, tensor in places.items() if tensor.encoding}


def _place(lid: str, names: Sequence[str]) -> int:
    """An output layer's id holds the output's name, and ends in its number."""
    place = attached_output(lid, names)
    return int(re.split(r"\D", lid)[-1]) if place is None else place
