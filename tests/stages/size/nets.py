"""Builds a network at any size, with its lengths baked as an exporter would, to get the twin of a resized one."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.graph.ports import ImageInput, shape_of
from pipeline.stages import load
from pipeline.stages.size import stage as size
from tests.support import noise_for, outputs_of

NCHW = ImageInput("x", "nchw")


class Net:
    def __init__(self, shape, opset=11, constants_as_nodes=False):
        self.input, self.opset, self.constants_as_nodes = shape, opset, constants_as_nodes
        self.nodes, self.weights = [], []
        self.types = {"x": helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape)}
        self.data = {}
        self.random = np.random.default_rng(0)

    def shape(self, name):
        return [dim.dim_value for dim in self.types[name].tensor_type.shape.dim]

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        name = f"c{len(self.data)}"
        tensor = self.data[name] = numpy_helper.from_array(array, name)
        self.types[name] = helper.make_tensor_type_proto(tensor.data_type, array.shape)
        if self.constants_as_nodes:
            self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        else:
            self.weights.append(tensor)
        return name

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        made = [f"{op.lower()}{len(self.nodes)}" + "_" * index for index in range(outputs)]
        node = helper.make_node(op, names, made, **attributes)
        self.nodes.append(node)
        self.types |= onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op, self.opset),
            node,
            {name: self.types[name] for name in names if name},
            {name: self.data[name] for name in names if name in self.data},
            opset_imports=[helper.make_opsetid("", self.opset)],
        )
        return made if outputs > 1 else made[0]

    def learned(self, *shape):
        return self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, filters, kernel=3, stride=1, pads=None):
        weights = self.learned(filters, self.shape(x)[1], kernel, kernel)
        return self("Conv", x, weights, strides=[stride] * 2, pads=pads or [kernel // 2] * 4)

    def same_pads(self, x, kernel, stride):
        totals = [max((-(-n // stride) - 1) * stride + kernel - n, 0) for n in self.shape(x)[2:]]
        return [total // 2 for total in totals] + [total - total // 2 for total in totals]

    def resize_to(self, x, sides, mode="nearest"):
        empty = np.zeros(0)
        return self("Resize", x, empty, empty, [*self.shape(x)[:2], *sides], mode=mode)

    def levels(self, strides=(8, 16, 32)):
        maps = [self.conv("x", 4, strides[0] + 1, strides[0])]
        for _ in strides[1:]:
            maps.append(self.conv(maps[-1], 4, stride=2))
        return list(zip(maps, strides, strict=True))

    def model(self, outputs):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        ports = [helper.make_value_info(name, self.types[name]) for name in ("x", *outputs)]
        graph = helper.make_graph(self.nodes, "net", ports[:1], ports[1:], self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return load.apply(helper.make_model(graph, opset_imports=opsets, ir_version=8)).model


def export(network, height, width, batch=1, **options):
    net = Net([batch, 3, height, width], **{"opset": getattr(network, "opset", 11), **options})
    return net.model(network(net))


def cells(height, width):
    """height x width x (x, y)"""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(float)


def resized(model, height=None, width=None, batch=None, image=NCHW, named=None):
    return size.apply(model, image, height=height, width=width, batch=batch, named=named)


def assert_same(model, twin, tolerance=1e-5):
    feeds = noise_for(twin)
    for got, wanted in zip(outputs_of(model, feeds), outputs_of(twin, feeds), strict=True):
        assert got.shape == wanted.shape
        assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max()


def assert_becomes(model, twin, tolerance=1e-5, image=NCHW):
    """Resizing gives the twin, leaves the given model as it was, and can be undone."""
    given = model.SerializeToString()
    axes = dict(zip(image.layout, shape_of(twin.graph.input[0]), strict=True))
    outcome = resized(model, axes["h"], axes["w"], axes["n"], image)
    assert_same(outcome.model, twin, tolerance)
    assert [shape_of(port) for port in outcome.model.graph.output] == [
        shape_of(port) for port in twin.graph.output
    ]
    if outcome.claim.restore:
        assert_same(outcome.claim.restore()[0], model, 1e-3)
    assert model.SerializeToString() == given
    return outcome


def declared_free(model, *axes):
    """As people make a model dynamic by hand: only the input's declaration changes."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for axis in axes:
        copy.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"axis{axis}"
    return load.apply(copy).model
