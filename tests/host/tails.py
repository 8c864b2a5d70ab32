"""Tails that between them use every rule. Each reads "a" (1x4x6x5) and "b" (1x4x1x5), and each tensor whose
name starts with "y" is an output."""

import json
import re

import numpy as np

from tests.support import build, random

SHAPES = {"a": (1, 4, 6, 5), "b": (1, 4, 1, 5)}


def tail(body, opset):
    """Among the arguments, `[1, 2]` and `#0.5` are constants, and `?2x3` is random weights."""
    weights = {}

    def named(match):
        name, text = f"w{len(weights)}", match[0]
        if text.startswith("?"):
            weights[name] = random(*map(int, text[1:].split("x")), seed=len(weights))
        else:
            value = np.array(json.loads(text.lstrip("#")))
            weights[name] = value.astype(np.int64 if value.dtype.kind == "i" else np.float32)
        return name

    constants = r"#-?[\d.]+|\?[\dx]+|\[\[.*\]\]|\[.*?\]"
    lines = []
    for line in body.strip().splitlines():
        head, _, arguments = line.rpartition("(")
        lines.append(f"{head}({re.sub(constants, named, arguments)}")
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\w*", body)))
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in SHAPES.items())
    return build(f"tail ({inputs}) => ({outputs}) {{ {' '.join(lines)} }}", opset, **weights)


_UNARY = (
    "Abs Atan Ceil Cos Exp Floor HardSigmoid HardSwish LeakyRelu Neg Relu Round Sigmoid Sin Softplus Tanh"
)
_BINARY = "Add Div Max Mean Min Mul PRelu Sub Sum"
_COMPARING = "Equal Greater GreaterOrEqual Less LessOrEqual"
_REDUCING = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"


def _each(ops, arguments):
    return "\n".join(f"y{op} = {op} {arguments}" for op in ops.split())


TAILS = {
    "arithmetic": (
        17,
        f"""
        {_each(_UNARY, "(a)")}
        {_each(_BINARY, "(a, b)")}
        {_each("Log Sqrt Reciprocal", "(yExp)")}
        y1 = Pow (a, #2.0)
        y2 = Pow (yExp, b)
        y3 = Clip (a, #-0.5, #0.25)
        y4 = Clip (a, , #0.25)
        y5 = Mod <fmod = 1> (a, #0.3)
        y6 = Sub (#-1.5, yNeg)
        y7 = Mul (a, #-2.0)
        y8 = Sigmoid (y7)
        y9 = BatchNormalization (a, ?4, ?4, ?4, [0.5, 1, 2, 3])
        huge = Mul (a, #500.0)
        y10 = Sigmoid (huge)
        y11 = Softplus (huge)
        y12 = Softmax (huge)""",
    ),
    "integers and truth": (
        17,
        f"""
        p = Round (a)
        q = Round (b)
        {_each(_COMPARING, "(p, q)")}
        {_each("And Or Xor", "(yGreaterOrEqual, yLessOrEqual)")}
        y1 = Not (yEqual)
        y2 = Where (yLess, a, b)
        wide = Mul (a, #9.0)
        y3 = Cast <to = 7> (wide)
        y4 = Div (y3, #4)
        y5 = Mod (y3, #4)
        y6 = Cast <to = 9> (p)
        y7 = CastLike (yLess, a)
        y8 = ArgMax <axis = 2, select_last_index = 1> (p)
        y9 = ArgMin <axis = -1, keepdims = 0> (p)
        y10, y11 = TopK <axis = 2> (p, [3])
        y12, y13 = TopK <largest = 0> (a, [2])
        y14 = GatherElements <axis = 2> (a, y11)
        back = Sub (y13, #5)
        y15 = GatherElements <axis = 3> (a, back)
        y16 = Gather <axis = 3> (b, back)""",
    ),
    "reductions and products": (
        18,
        f"""
        {_each(_REDUCING, "<keepdims = 0> (a, [-1, 1])")}
        y1 = ReduceSum (a)
        y2 = ReduceSum <noop_with_empty_axes = 1> (a)
        y3 = Softmax <axis = 1> (a)
        y4 = LogSoftmax (a)
        y5 = GlobalAveragePool (a)
        y6 = GlobalMaxPool (a)
        y7 = MatMul (y3, ?5)
        y8 = MatMul (?4x2x6, y3)
        flat = Flatten <axis = 2> (a)
        y9 = Gemm <transB = 1, alpha = 0.5, beta = 2.0> (flat, ?3x30, ?3)
        y10 = Gemm <transA = 1> (flat, flat)
        y11 = ReduceMax <keepdims = 0> (a)""",
    ),
    "movement": (
        18,
        """
        y1 = Transpose <perm = [0, 2, 3, 1]> (a)
        y2 = Reshape (y1, [0, -1, 4])
        y3 = Slice (a, [-1, 1], [-99, 99], [3, 2], [-2, 2])
        none = Slice (a, [2], [2], [2])
        y4 = Concat <axis = -2> (a, none, b, ?1x4x2x5)
        y5, y6, y7 = Split <axis = 3, num_outputs = 3> (a)
        y8 = Gather <axis = 2> (a, #-2)
        y9 = Gather <axis = 1> (y1, [[0, -1], [3, 3]])
        y10 = Expand (b, [2, 1, 3, 1])
        y11 = Tile (b, [1, 2, 3, 2])
        y12 = Pad (a, [0, 0, 1, -1, 0, 0, 2, 3], #1.5)
        y13 = Pad <mode = "reflect"> (a, [2, 1], , [-1])
        y14 = DepthToSpace <blocksize = 2> (y11)
        y15 = DepthToSpace <blocksize = 2, mode = "CRD"> (y11)
        thin = Squeeze (b, [2])
        y16 = Unsqueeze (thin, [0, -1])
        y17 = Identity (a)
        y18 = Dropout (a)
        size = Shape (y1)
        y19 = Reshape (a, size)
        y20 = ConstantOfShape (size)
        y21 = ScatterND (a, [[0, 1, 2], [0, 1, 3], [0, 2, 2], [0, 2, 3]], ?4x5)
        y22 = Transpose (y3)""",
    ),
    "windows": (
        19,
        """
        y1 = Conv (a, ?1x4x1x1)
        y2 = Conv <group = 2, pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]> (a, ?6x2x3x2, ?6)
        y3 = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (a, ?2x4x3x2)
        y4 = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)
        y5 = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (a)
        y6 = Resize (a, , [1.0, 1, 2, 1.7])
        y7 = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (a, , , [1, 4, 13, 3])
        y8 = Resize <mode = "cubic", axes = [3, 2]> (a, , [2.0, 1.5])
        y9 = ArgMax <axis = 1> (y7)""",
    ),
    "opset 9": (
        9,
        """
        y1 = Slice <starts = [1, -3], ends = [3, 1000], axes = [1, 3]> (a)
        y2 = Softmax <axis = 2> (a)
        y3 = Clip <min = -0.5> (a)
        y4 = ReduceMean <axes = [2]> (a)
        y5 = Upsample <mode = "linear"> (a, [1.0, 1, 2, 3])
        y6 = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0> (a)
        y7, y8 = Split <axis = 1, split = [1, 3]> (a)
        y9, y10 = TopK <k = 2> (a)
        y11 = Unsqueeze <axes = [1]> (a)""",
    ),
    "opset 11": (
        11,
        """
        y1 = Softmax (a)
        y2 = Resize <mode = "linear"> (a, [], [], [1, 4, 9, 1])
        y3 = Resize <coordinate_transformation_mode = "asymmetric"> (a, [], [1.0, 1, 3, 2])""",
    ),
}
