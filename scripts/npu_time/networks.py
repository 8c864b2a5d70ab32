"""Random networks of the usual blocks, to fit the estimate on. None is a real model, so those can test it."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from pipeline.graph.runtime import model_of
from pipeline.graph.shapes import with_shapes
from pipeline.targets.acuity import OPSET

ACTIVATIONS = ("Relu", "Relu6", "Swish", "LeakyRelu", "HardSwish", "Relu", "PRelu", "Relu6")


class _Builder:
    """`x` is the latest tensor."""

    def __init__(self, seed: int, grouped: bool) -> None:
        self.grouped = grouped
        self.random, self.activation = np.random.default_rng(seed), ACTIVATIONS[seed % len(ACTIVATIONS)]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.x, self.channels = "x", 3
        self.sides = self.pick(
            (224, 224), (320, 320), (257, 257), (384, 640), (512, 512), (192, 256), (416, 416)
        )

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def op(self, op: str, *inputs: str | np.ndarray, outputs: int = 1, **attributes: Any) -> str:
        names = []
        for source in inputs:
            names.append(source if isinstance(source, str) else f"c{len(self.constants)}")
            if not isinstance(source, str):
                self.constants[names[-1]] = source if source.dtype.kind == "i" else source.astype(np.float32)
        results = [f"t{len(self.nodes)}{'x' * part}" for part in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, results[0], **attributes))
        self.x = results[0]
        return self.x

    def conv(self, channels: int, kernel: int = 1, stride: int = 1, dilation: int = 1, group: int = 1) -> str:
        shape = (channels, self.channels // group, kernel, kernel)
        weight = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        window: dict[str, Any] = {
            "kernel_shape": [kernel] * 2,
            "strides": [stride] * 2,
            "dilations": [dilation] * 2,
        }
        pads = [kernel // 2 * dilation] * 4
        self.channels, self.sides = channels, tuple(-(-side // stride) for side in self.sides)
        return self.op(
            "Conv", self.x, weight, self.random.normal(0, 0.1, channels), pads=pads, group=group, **window
        )

    def layer(
        self, channels: int, kernel: int = 1, stride: int = 1, dilation: int = 1, group: int = 1
    ) -> str:
        x = self.conv(channels, kernel, stride, dilation, group)
        match self.activation:
            case "Relu6":
                return self.op("Clip", x, np.array(0.0), np.array(6.0))
            case "Swish":
                return self.op("Mul", x, self.op("Sigmoid", x))
            case "HardSwish":
                return self.op("Mul", x, self.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
            case "PRelu":
                return self.op("PRelu", x, self.random.uniform(0, 0.3, (channels, 1, 1)))
        return self.op(self.activation, x)

    def depthwise(self, stride: int = 1) -> str:
        dilation = self.pick(1, 1, 1, 2, 4) if stride == 1 and max(self.sides) < 40 else 1
        kernel = self.pick(3, 3, 5) if dilation == 1 else 3
        if not self.grouped or self.channels % 32 or self.channels == 32:
            return self.layer(self.channels, kernel, stride, dilation, self.channels)
        channels, sides, parts = self.channels, self.sides, []
        self.op("Split", self.x, outputs=channels // 32, axis=1, split=[32] * (channels // 32))
        for part in list(self.nodes[-1].output):
            self.x, self.channels, self.sides = part, 32, sides
            parts.append(self.layer(32, kernel, stride, dilation, 32))
        self.channels = channels
        return self.op("Concat", *parts, axis=1)

    def reshape(self, *shape: int) -> str:
        return self.op("Reshape", self.x, np.array(shape))

    def resize(self, sides: tuple[int, ...], mode: str) -> str:
        self.sides, empty = sides, np.zeros(0)
        settings: dict[str, Any] = {
            "mode": mode,
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        }
        return self.op("Resize", self.x, empty, empty, np.array([1, self.channels, *sides]), **settings)

    def finish(self, source: onnx.ValueInfoProto) -> onnx.ModelProto:
        model = model_of(self.nodes, OPSET, self.constants, [source])
        model.graph.output.append(helper.make_tensor_value_info(self.x, onnx.TensorProto.FLOAT, None))
        return with_shapes(model)


def _residual(net: _Builder) -> None:
    x, width = net.x, net.channels
    net.layer(net.pick(width, width // 2), net.pick(1, 3))
    net.op("Add", x, net.conv(width, 3))


def _inverted(net: _Builder) -> None:
    x, width = net.x, net.channels
    net.layer(width * net.pick(2, 3, 4))
    net.depthwise()
    net.op("Add", x, net.conv(width))


def _separable(net: _Builder) -> None:
    net.depthwise()
    net.layer(net.channels)


def _partial(net: _Builder) -> None:
    width = net.channels
    first = net.op("Split", net.layer(width), outputs=2, axis=1, split=[width // 2] * 2)
    net.x, net.channels = f"{first}x", width // 2
    net.pick(_residual, _separable)(net)
    net.op("Concat", first, net.x, axis=1)
    net.channels = width
    if net.pick(True, False):
        net.op("Transpose", net.reshape(1, 2, width // 2, *net.sides), perm=[0, 2, 1, 3, 4])
        net.reshape(1, width, *net.sides)
    net.layer(width)


def _excited(net: _Builder) -> None:
    x, width, sides = net.x, net.channels, net.sides
    net.op("GlobalAveragePool", x)
    net.op("Relu", net.conv(width // 4))
    net.op("Mul", x, net.op("Sigmoid", net.conv(width)))
    net.sides = sides


def _pooled(net: _Builder) -> None:
    x, width = net.x, net.channels
    kernels = net.pick((3,), (5,), (5, 9, 13)) if max(net.sides) < 40 else (3,)
    pools = [net.op("MaxPool", x, kernel_shape=[size] * 2, pads=[size // 2] * 4) for size in kernels]
    net.op("Concat", x, *pools, axis=1)
    net.channels *= len(pools) + 1
    net.layer(width)


def _attention(net: _Builder) -> None:
    width, x = net.channels, net.x
    rows = net.op("Transpose", net.reshape(1, width, -1), perm=[0, 2, 1])
    keys = net.op(
        "Transpose", net.op("MatMul", rows, net.random.normal(0, 0.01, (width, width))), perm=[0, 2, 1]
    )
    weights = net.op("Softmax", net.op("MatMul", rows, keys), axis=2)
    net.op("Transpose", net.op("MatMul", weights, rows), perm=[0, 2, 1])
    net.op("Add", x, net.reshape(1, width, *net.sides))


def _down(net: _Builder, width: int) -> None:
    if (way := net.pick("dense", "dense", "depthwise", "depthwise", "pool")) == "depthwise":
        net.depthwise(2)
    elif way == "pool":
        size = net.pick(2, 3)
        net.op("MaxPool", net.x, kernel_shape=[size] * 2, strides=[2, 2], pads=[size - 2] * 4)
        net.sides = tuple((side + size - 2) // 2 for side in net.sides)
    net.layer(width, *((3, 2) if way == "dense" else ()))


def _up(net: _Builder, skip: str, width: int, sides: tuple[int, ...]) -> None:
    net.layer(width)
    doubles = sides == tuple(2 * side for side in net.sides)
    if (way := net.pick("nearest", "linear", "transposed") if doubles else "linear") == "transposed":
        weight = net.random.normal(0, width**-0.5, (width, width, 2, 2))
        net.op("ConvTranspose", net.x, weight, kernel_shape=[2, 2], strides=[2, 2])
        net.sides = sides
    else:
        net.resize(sides, way)
    if net.pick(True, False):
        net.op("Add", net.x, skip)
    else:
        net.op("Concat", net.x, skip, axis=1)
        net.channels *= 2
    net.layer(width, net.pick(1, 3))


def _focus(net: _Builder) -> None:
    x, rest = net.x, [np.array(net.sides), np.array([2, 3]), np.array([2, 2])]
    net.op("Concat", *(net.op("Slice", x, np.array(at), *rest) for at in np.ndindex(2, 2)), axis=1)
    net.channels, net.sides = 12, tuple(side // 2 for side in net.sides)


def _front(net: _Builder) -> None:
    height, width = net.sides
    if net.pick(True, False):
        net.op("Concat", net.x, np.full((1, 3, 32, width), 114.0), axis=2)
        net.sides = (height + 32, width)
    if net.pick(True, False):
        net.conv(3)
    if height % 2 or (way := net.pick("strided", "strided", "blocks", "slices")) == "strided":
        net.layer(net.pick(16, 24, 32), net.pick(3, 3, 5, 7), 2)
        return
    if way == "blocks":
        net.op("SpaceToDepth", net.x, blocksize=2)
        net.channels, net.sides = 12, tuple(side // 2 for side in net.sides)
    else:
        _focus(net)
    net.layer(net.pick(16, 32), 3)


def network(seed: int, *, grouped: bool = False) -> onnx.ModelProto:
    """Four levels down; then a classifier, or two levels up and a dense head.

    `grouped` splits the depthwise Convs, as the speed stage does.
    """
    net = _Builder(seed, grouped)
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 3, *net.sides))
    _front(net)
    blocks = (*(_residual, _inverted, _separable, _partial) * 2, _excited, _pooled)
    levels, first = [], net.pick(16, 24, 32, 48, 64)
    for level in range(4):
        _down(net, first * 2**level)
        for _ in range(4):
            net.pick(*blocks)(net)
        levels.append((net.x, net.channels, net.sides))
    if net.pick(True, False):
        _attention(net)
    if seed % 3:
        for skip in levels[2:0:-1]:
            _up(net, *skip)
        net.op("Transpose", net.op("Sigmoid", net.conv(net.pick(21, 85))), perm=[0, 2, 3, 1])
    else:
        net.op("Flatten", net.op("GlobalAveragePool", net.layer(1024)))
        net.op("Gemm", net.x, net.random.normal(0, 0.03, (1000, 1024)), np.zeros(1000), transB=1)
    return net.finish(source)


def resizes() -> onnx.ModelProto:
    """Linear Resizes as large as a camera's frames, which the other networks lack."""
    net = _Builder(0, grouped=False)
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 3, 720, 1280))
    for sides in ((416, 736), (600, 800), (300, 300), (512, 512), (224, 224), (480, 640)):
        net.resize(sides, "linear")
        net.conv(3)
    return net.finish(source)


def forms() -> onnx.ModelProto:
    """A network in which every speed rule has work, at the sizes at which real models have each form."""
    net = _Builder(ACTIVATIONS.index("Relu"), grouped=False)
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 3, 288, 320))
    x = net.op("Concat", net.x, np.full((1, 3, 32, 320), 114.0), axis=2)
    net.op("Conv", x, np.eye(3)[::-1, :, None, None], kernel_shape=[1, 1])
    net.sides = (320, 320)
    _focus(net)
    net.layer(32, 3, 2)
    net.op("Relu", net.op("Mul", net.conv(32, 3), net.random.uniform(1, 2, (32, 1, 1))))
    for activation in ("HardSwish", "LeakyRelu", "Relu"):
        net.activation = activation
        net.layer(64)
    _excited(net)
    net.layer(128, 3, 2)
    x = net.op("Split", net.x, outputs=2, axis=1, split=[64, 64])
    net.x, net.channels = f"{x}x", 64
    net.op("Concat", x, net.layer(64), axis=1)
    net.op("Transpose", net.reshape(1, 2, 64, *net.sides), perm=[0, 2, 1, 3, 4])
    net.reshape(1, 128, *net.sides)
    net.channels = 128
    x = net.layer(64)
    net.op("Concat", x, net.conv(192, 3), axis=1)
    net.channels = 256
    net.layer(256)
    net.layer(256, 3, 1, 2, 256)
    x = net.layer(64, 3, 2)
    pools = [net.op("MaxPool", x, kernel_shape=[size] * 2, pads=[size // 2] * 4) for size in (5, 9, 13)]
    net.op("Concat", x, *pools, axis=1)
    net.channels = 256
    net.conv(16)
    return net.finish(source)
