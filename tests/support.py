"""Small models and inputs for tests."""

from pathlib import Path

import numpy as np
import onnx

from pipeline.graph.infer import with_shapes
from pipeline.graph.ports import dtype_of, shape_of
from pipeline.runtime import Session

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def build(text, opset=11, **weights):
    """A model from ONNX text, as the load stage leaves one: nodes named, shapes filled in."""
    ir_version = 6 if opset <= 11 else 10
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> {text}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return with_shapes(model)


def noise_for(model, seed=0):
    return {i.name: random(*shape_of(i), seed=seed).astype(dtype_of(i)) for i in model.graph.input}


def outputs_of(model, feeds):
    return list(Session(model)(feeds).values())
