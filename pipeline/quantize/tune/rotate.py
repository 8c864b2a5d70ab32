"""Spreads the outlier channels around a layer norm over all channels, by a rotation that the weights take in.

A norm keeps its input's channels from being equalised, since it commutes with no factor for each of them. But
without its gain and offset, it commutes with any rotation Q that leaves the vector of ones as it is:

    norm(Q x) = Q norm(x)

So the layers that write its input take Q, and take the mean off too. Those that read its result take the gain, the
offset and Q's inverse. This is the computational invariance of SliceGPT and QuaRot. A layer that cannot take its
part, such as a depthwise Conv, gets a 1x1 Conv beside it, behind which equalisation is free again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from scipy.fft import fft

from pipeline.graph.conv import Conv
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import constant_of
from pipeline.graph.runtime import Tensors
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.tune.linear import Linear
from pipeline.quantize.tune.streams import Stream, stream_of

NORM = "LayerNormalization"
FEWEST_CHANNELS = 8
WORTH_A_CONV = 0.02  # the share of the error that must lie in a stream, for a 1x1 Conv to be added beside it
_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class Rotated:
    model: onnx.ModelProto
    norms: int
    convs: int  # that were added


def rotate(network: Network, costs: Tensors) -> Rotated:
    """`costs` has that of each layer's rounding. Each layer with weights must have its own."""
    if not _norms(network):
        return Rotated(network.model, 0, 0)
    model, added = _with_convs(network, costs)
    network = Network(model) if added else network
    editor, done = _Editor(network), set[Layer]()
    for norm in _norms(network):
        if norm in done:
            continue
        stream = _before(network, norm)
        norms = [layer for layer in _norms(network) if layer in stream.readers]
        if _can_turn(network, stream) and all(_can_absorb(network, one) for one in norms):
            editor.turn(stream, norms)
            done.update(norms)
    return Rotated(editor.finish() if done else model, len(done), added)


def rotation(count: int) -> np.ndarray:
    """Returns a Hartley transform with random signs, which spreads any one channel evenly.

    A reflection follows it, which brings the vector of ones back to itself.
    """
    waves = fft(np.eye(count), norm="ortho")
    matrix = (waves.real - waves.imag) * np.random.default_rng(count).choice([-1, 1], count)
    away = matrix.sum(axis=1) - 1
    return matrix - 2 * np.outer(away, away @ matrix) / (away @ away)


def _norms(network: Network) -> list[Layer]:
    norms = [layer for layer in network.layers if layer.op == NORM]
    gains = (network.constants[layer.operands[1]] for layer in norms)
    return [
        one for one, gain in zip(norms, gains, strict=True) if gain.ndim == 1 and gain.size >= FEWEST_CHANNELS
    ]


def _before(network: Network, norm: Layer) -> Stream:
    return stream_of(network, norm.inputs[0], len(network.shapes[norm.name]) - 1)


def _behind(network: Network, norm: Layer) -> Stream:
    return stream_of(network, norm.name, len(network.shapes[norm.name]) - 1)


def _can_turn(network: Network, stream: Stream) -> bool:
    """Says whether dense layers write the stream, and only norms along its channels read it."""
    norms = _norms(network)
    return (
        all(one and stream.mixes_in(network, one, one.name) for one in stream.writers)
        and all(
            one in norms and stream.axes[one.inputs[0]] == len(network.shapes[one.name]) - 1
            for one in stream.readers
            if one
        )
        and None not in stream.readers
    )


def _can_absorb(network: Network, norm: Layer) -> bool:
    """Says whether only dense layers read the norm's result, each with a bias and no padding, and nothing joins it."""
    stream = _behind(network, norm)
    if stream.writers != {norm} or any(layer.op in ("Add", "Sub", "Concat") for layer in stream.inner):
        return False
    for layer in stream.readers:
        linear = layer and Linear.at(network, layer)
        if not (layer and linear and stream.mixes_in(network, layer, layer.inputs[0])):
            return False
        if linear.is_padded or network.bias(layer) is None:
            return False
    return True


def _with_convs(network: Network, costs: Tensors) -> tuple[onnx.ModelProto, int]:
    """Puts a Conv that copies its input on each side of a norm that needs one, if that norm's streams cost enough."""
    editor, added, whole = _Editor(network), 0, sum(costs.values())
    for norm in _norms(network):
        before, behind = _before(network, norm), _behind(network, norm)
        first, last = network.producer.get(norm.inputs[0]), network.only_reader(norm.name)
        needs = not _can_turn(network, before), not _can_absorb(network, norm)
        fits = (
            _transposes(first, _TO_LAST) and network.only_reader(norm.inputs[0]),
            _transposes(last, _TO_FIRST),
        )
        cost = sum(costs.get(name, 0) for name in (*before.axes, *behind.axes))
        if (
            any(need and not fit for need, fit in zip(needs, fits, strict=True))
            or cost < WORTH_A_CONV * sum(needs) * whole
        ):
            continue
        if first and needs[0]:
            editor.copy_input_of(first)
        if last and needs[1]:
            editor.copy_result_of(last)
        added += sum(needs)
    return (editor.finish() if added else network.model), added


def _transposes(layer: Layer | None, order: tuple[int, ...]) -> bool:
    return layer is not None and layer.op == "Transpose" and tuple(layer.attribute("perm", ())) == order


class _Editor:
    def __init__(self, network: Network) -> None:
        self.network, self.draft = network, Draft(network.model)
        self.nodes = {node.outputs[0].name: node for node in self.draft.graph}
        self.finish = self.draft.finish

    def copy_input_of(self, layer: Layer) -> None:
        node = self.nodes[layer.name]
        node.replace_input_with(0, self._copy(node.inputs[0], layer.inputs[0], f"{layer.name}_rotated"))

    def copy_result_of(self, layer: Layer) -> None:
        node = self.nodes[layer.name]
        again = self.draft.op("Transpose", node.inputs, f"{layer.name}_rotated", perm=_TO_FIRST)
        self.nodes[layer.name] = self.draft.replace_node(node, self._copy(again, layer.name, layer.name))

    def _copy(self, source: ir.Value | None, like: str, stem: str) -> ir.Value:
        conv = Conv.pointwise(np.eye(self.network.shapes[like][1]), self.network.shapes[like][2:])
        return conv.written(self.draft, source, stem)

    def turn(self, stream: Stream, norms: list[Layer]) -> None:
        count = self.network.shapes[norms[0].name][-1]
        forward = rotation(count)
        centred = forward - 1 / count
        for layer in filter(None, stream.writers):
            self._mix_outputs(layer, centred)
        for layer in stream.inner:
            for node, at, values in self._constants(layer) if layer.op in ("Add", "Sub", "Concat") else ():
                self._put(
                    node,
                    at,
                    _mixed(values, centred, stream.axes[layer.name] - len(self.network.shapes[layer.name])),
                )
        for norm in norms:
            (gain_at, gain), (offset_at, offset) = (
                (at[:2], at[2]) for at in list(self._constants(norm))[-2:]
            )
            for layer in filter(None, _behind(self.network, norm).readers):
                self._mix_inputs(layer, gain[:, None] * forward.T, offset)
            self._put(*gain_at, np.ones(count))
            self._put(*offset_at, np.zeros(count))

    def _mix_outputs(self, layer: Layer, matrix: np.ndarray) -> None:
        linear, (weight, *bias) = Linear.at(self.network, layer), self._constants(layer)
        assert linear
        self._put(*weight[:2], linear.stored(_mixed(linear.kernels(weight[2]), matrix, -3)))
        for node, at, values in bias:
            self._put(node, at, matrix @ values)

    def _mix_inputs(self, layer: Layer, matrix: np.ndarray, offset: np.ndarray) -> None:
        """The layer then computes from x what it did from matrix @ x + offset."""
        linear, (weight, bias) = Linear.at(self.network, layer), self._constants(layer)
        assert linear
        kernels = linear.kernels(weight[2]).astype(float)
        self._put(*weight[:2], linear.stored(_mixed(kernels, matrix.T, -2)))
        self._put(*bias[:2], bias[2] + kernels[0].sum(axis=2) @ offset)

    def _constants(self, layer: Layer) -> Iterator[tuple[ir.Node, int, np.ndarray]]:
        """Yields the layer's constant inputs as they are now, each with its node in the draft and its position."""
        for node in (self.nodes[one.outputs[0].name] for one in layer.nodes):
            yield from (
                (node, at, values)
                for at, values in enumerate(map(constant_of, node.inputs))
                if values is not None
            )

    def _put(self, node: ir.Node, at: int, values: np.ndarray) -> None:
        node.replace_input_with(at, self.draft.constant(f"{node.name}_constant", values, np.float32))


def _mixed(values: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    """Multiplies each line along the axis, which counts from the last, by the matrix. The axis is broadcast first."""
    lines = np.moveaxis(np.array(values, ndmin=-axis), axis, -1)
    return np.moveaxis(np.broadcast_to(lines, (*lines.shape[:-1], matrix.shape[1])) @ matrix.T, -1, axis)
