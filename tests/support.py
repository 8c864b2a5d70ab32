"""Small models and inputs for tests."""

import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from pipeline.graph.ports import dtype_of, shape_of
from pipeline.graph.runtime import Session
from pipeline.graph.shapes import with_shapes
from pipeline.pictures.files import encode
from pipeline.portable.fit import Size
from pipeline.verify.samples import noise_picture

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


def small_net(height=8, width=12, channels=3, layout="nchw", opset=11, batch=1):
    """A zero-padded Conv and a Relu, from input "x" to output "y"."""
    shape = [batch, channels, height, width] if layout == "nchw" else [batch, height, width, channels]
    planar = "p = Identity(x)" if layout == "nchw" else "p = Transpose<perm=[0,3,1,2]>(x)"
    return build(
        f"""net (float[{",".join(map(str, shape))}] x) => (float[?,?,?,?] y) {{
            {planar}
            c = Conv<pads=[1,1,1,1]>(p, w)
            y = Relu(c)
        }}""",
        opset,
        w=random(4, channels, 3, 3),
    )


def write_pictures(folder, count=4, seed=0):
    """PNG files of different sizes and colours."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        picture = noise_picture(Size(40 + 7 * (number % 5), 70 - 9 * (number % 4)), seed + number)
        (folder / f"{number:03}.png").write_bytes(encode(picture))
    return folder


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
