"""What one picture's tensors take, and a forward pass that holds only a segment of them at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from pipeline.graph.nodes import output_names
from pipeline.graph.release import is_heavy
from pipeline.graph.runtime import Session, Tensors, Values, model_of, with_arenas
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.parallel import within_memory

SEGMENT_BYTES = 600_000_000  # of one picture's tensors that are held at once
WORKING_COPIES = 8  # of the tensors in use, that a backward pass or a comparison makes
LARGE_WEIGHT = 100_000  # values; such a weight is fed as an input, so that onnxruntime makes no copy of it

# For some layers, further nodes to run beside them, and the constants that those read.
Twins = Callable[[Sequence[Layer]], tuple[list[onnx.NodeProto], Tensors]]


def bytes_of(network: Network, names: Iterable[str]) -> int:
    """As float32. A tensor whose shape depends on values counts as nothing."""
    return sum(4 * math.prod(network.shapes.get(name, (0,))) for name in names)


def last_readers(network: Network) -> dict[Layer, list[str]]:
    """The tensors that are no longer needed after each layer."""
    last = {name: layer for layer in network.layers for name in (*network.sources(layer), *layer.outputs)}
    done: dict[Layer, list[str]] = {layer: [] for layer in network.layers}
    for name, layer in last.items():
        if name not in network.constants:
            done[layer].append(name)
    return done


def bytes_by_layer(network: Network) -> Iterator[int]:
    """What a forward pass holds at each layer, if it drops each tensor after its last reader."""
    held = bytes_of(network, [network.input])
    for layer, names in last_readers(network).items():
        held += bytes_of(network, layer.outputs)
        yield held
        held -= bytes_of(network, names)


def bytes_in_use(network: Network) -> int:
    return max(bytes_by_layer(network), default=bytes_of(network, [network.input]))


@contextmanager
def budgeted(network: Network) -> Iterator[None]:
    """In this block, a large network gets fewer workers, and its sessions keep no memory between runs."""
    traced = sum(_traced_bytes(network, layer) for layer in network.layers)
    per_worker = traced + WORKING_COPIES * bytes_in_use(network)
    with within_memory(per_worker), with_arenas(per_worker <= SEGMENT_BYTES and not is_heavy(network.model)):
        yield


def _made(layer: Layer) -> list[str]:
    return [name for node in layer.nodes for name in output_names(node) if name]


def _traced_bytes(network: Network, layer: Layer) -> int:
    """A layer with weights has a twin, which computes the error of their rounding."""
    return bytes_of(network, _made(layer)) * (1 if network.weight(layer) is None else 2)


def segments(network: Network) -> list[Sequence[Layer]]:
    """The layers in runs whose tensors fit SEGMENT_BYTES, or that are one layer. Most networks are one run."""
    found: list[list[Layer]] = [[]]
    held = 0
    for layer in network.layers:
        size = _traced_bytes(network, layer)
        if found[-1] and held + size > SEGMENT_BYTES:
            found.append([])
            held = 0
        found[-1].append(layer)
        held += size
    return list(found)


class Forward:
    """Gives every tensor's value for a picture. `last` names those that are read before the backward pass."""

    def __init__(self, network: Network, twins: Twins | None, last: Iterable[str]) -> None:
        self._input, self._constants = network.input, dict(network.constants)
        self._sessions: list[Session] = []
        parts, before = segments(network), list[Layer]()
        for part in parts:
            before += part
            more, constants = twins(part) if twins else ([], {})
            self._constants |= constants
            nodes = [*(network.view.nodes[node] for layer in before for node in layer.nodes), *more]
            model = self._model(network, nodes, [*network.sources(*before), *constants])
            wanted = [name for layer in part for name in _made(layer)] + [node.output[0] for node in more]
            wanted += [*network.sources(*part), *(last if part is parts[-1] else ())]
            computed = (name for name in wanted if name != network.input and name not in network.constants)
            self._sessions.append(Session(model, computed, threads=1))

    def _model(self, network: Network, nodes: list[onnx.NodeProto], sources: list[str]) -> onnx.ModelProto:
        inputs, small = network.ports(name for name in sources if name not in self._constants), {}
        for name in filter(self._constants.__contains__, sources):
            if (value := self._constants[name]).size >= LARGE_WEIGHT and value.dtype == np.float32:
                inputs.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape))
            else:
                small[name] = value
        return model_of(nodes, network.opset, small, inputs)

    def __call__(self, picture: np.ndarray) -> Values:
        return _Values(self._constants | {self._input: picture}, self._sessions)


class _Values(Mapping[str, np.ndarray]):
    """Holds one segment's tensors, and computes another's from the picture again when one of them is read.

    A backward pass reads from last to first, and so computes each segment once.
    """

    def __init__(self, given: Tensors, sessions: Sequence[Session]) -> None:
        self._given, self._sessions = given, sessions
        self._names = dict.fromkeys([*given, *(name for session in sessions for name in session.outputs)])
        self._held: Tensors = {}
        self._at = len(sessions)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._given:
            return self._given[name]
        if name not in self._held:
            having = [at for at, session in enumerate(self._sessions) if name in session.outputs]
            if not having:
                raise KeyError(name)
            self._at = max((at for at in having if at < self._at), default=having[0])
            self._held = {}  # first, so that two segments are never held
            self._held = self._sessions[self._at](self._given)
        return self._held[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
