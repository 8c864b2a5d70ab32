"""A small model with every form that Acuity renames, fuses, drops or adds a layer to.

`python -m tests.acuity.zoo` records what both acuitylite versions make of it, in recorded/.
"""

import json
import shutil
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from pipeline.acuitylite import worker
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import opened
from pipeline.graph.shapes import with_shapes
from pipeline.targets.boards import Target
from tests.acuity.folders import write_folder
from tests.support import build, random

RECORDED = Path(__file__).parent / "recorded"
SWISH = '/m.0/中文 $(a) */ "q"/' + "y" * 80 + "/Mul_output_0"
NAMES = {"x": "input.1", "gate": "/m.0/it's: a/Sigmoid", "swish": SWISH, "sum": "onnx::Add_7", "c3": "123"}
NAMES |= {"head": "a.b", "second": "a_b", "pooled": "甲"}


def zoo():
    model = build(
        """zoo (float[1,3,6,10] x) => (float[1,5] y, float[1,8,12,20] big, float[1,8,6,10] pair,
                                       float[1,4,6,10] last) {
            c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
            gate = Sigmoid(c1)
            swish = Mul(c1, gate)
            left, right = Split<axis=1>(swish)
            c2 = Conv<group=4, pads=[1,1,1,1]>(left, w2)
            norm = BatchNormalization(c2, gain, beta, mean, variance)
            relu = Relu(norm)
            c3 = Conv(relu, w, b)
            sum = Add(c3, left)
            c4 = Conv(sum, w, b)
            relu6 = Clip(c4, zero, six)
            joined = Concat<axis=1>(relu6, relu)
            big = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">
                (joined, roi, scales)
            head = Conv(sum, large, b)
            pair = Concat<axis=1>(head, relu)
            pooled = GlobalAveragePool(joined)
            flat = Flatten(pooled)
            dense = Gemm<transB=1>(flat, w5, b5)
            y = Softmax(dense)
            c6 = Conv(right, w)
            biased = Add(c6, shift)
            padded = Pad(biased, pads)
            second = Conv(padded, w7, b)
            turned = Transpose<perm=[0,2,3,1]>(second)
            leaky = LeakyRelu(turned)
            back = Transpose<perm=[0,3,1,2]>(leaky)
            last = Identity(back)
        }""",
        w1=random(8, 3, 3, 3) / 500,
        b1=random(8),
        w2=random(4, 1, 3, 3),
        gain=random(4, seed=1),
        beta=random(4, seed=2),
        mean=random(4, seed=2),
        variance=abs(random(4)) + 1,
        w=random(4, 4, 1, 1),
        large=random(4, 4, 1, 1) * 9,
        b=random(4, seed=2),
        zero=np.float32(0),
        six=np.float32(6),
        roi=np.zeros(0, np.float32),
        scales=np.float32([1, 1, 2, 2]),
        w5=random(5, 8),
        b5=random(5),
        shift=random(1, 4, 1, 1),
        pads=np.int64([0, 0, 1, 1] * 2),
        w7=random(4, 4, 3, 3),
    )
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [NAMES.get(name, name) for name in names]
        node.name = node.output[0]
    model.graph.input[0].name = NAMES["x"]
    return with_shapes(model)


def record(variable, quantizations):
    """The import, and a .quantize for bright pictures and for dim ones."""
    with tempfile.TemporaryDirectory() as scratch:
        out, work = Path(scratch, "out"), Path(scratch, "scratch/work")
        write_folder(out, apply="toolkit")
        onnx.save(zoo(), out / "model.onnx")
        prepared = read_prepared(out)
        with opened(prepared, worker.interpreter(variable), work, 600) as toolchain:
            for quantization, (light, divisor) in product(quantizations, [("bright", 1), ("dim", 3)]):
                conversion = replace(
                    prepared.conversion, target=Target("vim3", quantization), divisor=divisor
                )
                toolchain.prepared = replace(prepared, conversion=conversion)
                toolchain.import_model()
                toolchain.quantize()
                stem = f"{toolchain.version}-{quantization}"
                shutil.copyfile(work / "model.quantize", RECORDED / f"{stem}-{light}.quantize")
                (RECORDED / f"{toolchain.version}.json").write_text(
                    json.dumps({"Layers": toolchain.layers()}) + "\n"
                )


if __name__ == "__main__":
    record(worker.NEW, ["uint8", "int16"])
    record(worker.OLD, ["uint8"])
