"""What kind of thing each ONNX operator does. Code that needs a set of operators asks for it by trait."""

from enum import Flag, auto
from functools import cache


class Trait(Flag):
    OTHER = auto()  # none of those below

    # Values that are only copied
    MOVES = auto()  # each output value is one of the input's, or padding
    RESHAPES = auto()  # all of the first input's values, in the same order
    PARTS = auto()  # a part of the first input
    GATHERS = auto()  # the part that its second input lists

    # Values that are computed one by one
    ELEMENTWISE = auto()  # from the inputs' values at the same place, with broadcasting
    ARITHMETIC = auto()  # the four operations of two inputs
    ACTIVATION = auto()
    STEPWISE = auto()  # the least change of an input can change the result by a whole step

    # Values that are computed from many
    WEIGHTED = auto()  # a layer whose second input usually holds learned weights
    POOLS = auto()
    RESAMPLES = auto()
    NORMALISES = auto()
    REDUCES = auto()  # along the axes that it is given
    SELECTS = auto()  # what it does depends on a comparison of values

    # Axes and shapes
    CHANNELS_FIRST = auto()  # ONNX defines it on batch x channels x height x width
    MIXES_AXES = auto()  # an axis of its output need not be the input's axis at the same place
    MEASURES = auto()  # it reads a tensor's shape, and none of its values
    SIZED_BY_SETTINGS = auto()  # the inputs after the first decide the output's shape
    SIZED_BY_INPUTS = auto()  # the values of all its inputs do
    SIZED_BY_RESULT = auto()  # the output's shape depends on what it finds

    CONTROL_FLOW = auto()


_T = Trait
_RESHAPE = _T.MOVES | _T.RESHAPES
_LAYER = _T.WEIGHTED | _T.CHANNELS_FIRST

_ROWS: dict[str, Trait] = {
    "Dropout Identity": _RESHAPE,
    "Flatten": _RESHAPE | _T.MIXES_AXES,
    "Reshape Squeeze Unsqueeze": _RESHAPE | _T.SIZED_BY_SETTINGS,
    "Concat Transpose": _T.MOVES,
    "DepthToSpace SpaceToDepth": _T.MOVES | _T.CHANNELS_FIRST,
    "Expand Pad Tile": _T.MOVES | _T.SIZED_BY_SETTINGS,
    "Slice Split": _T.MOVES | _T.PARTS | _T.SIZED_BY_SETTINGS,
    "Gather": _T.MOVES | _T.PARTS | _T.GATHERS,
    "GatherElements": _T.GATHERS,
    "GatherND": _T.GATHERS | _T.MIXES_AXES,
    "Add Div Mul Sub": _T.ELEMENTWISE | _T.ARITHMETIC,
    "Abs Erf Exp Log Max Mean Min Neg Pow Reciprocal Sqrt Sum": _T.ELEMENTWISE,
    "Acos Asin Atan Cos Cosh Sin Sinh Tan": _T.ELEMENTWISE,
    "Celu Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu Relu": _T.ELEMENTWISE | _T.ACTIVATION,
    "Selu Shrink Sigmoid Softplus Softsign Swish Tanh ThresholdedRelu": _T.ELEMENTWISE | _T.ACTIVATION,
    "And Cast CastLike Ceil Floor IsInf IsNaN Mod Not Or Round Sign Xor": _T.ELEMENTWISE | _T.STEPWISE,
    "Equal Greater GreaterOrEqual Less LessOrEqual Where": _T.ELEMENTWISE | _T.STEPWISE | _T.SELECTS,
    "Conv ConvTranspose DeformConv": _LAYER,
    "Gemm GRU LSTM RNN": _T.WEIGHTED,
    "Einsum MatMul": _T.WEIGHTED | _T.MIXES_AXES,
    "AveragePool GlobalAveragePool GlobalMaxPool LpPool MaxPool": _T.POOLS | _T.CHANNELS_FIRST,
    "Resize Upsample": _T.RESAMPLES | _T.SIZED_BY_SETTINGS,
    "GridSample LRN": _T.CHANNELS_FIRST,
    "BatchNormalization": _T.NORMALISES | _T.ELEMENTWISE,
    "GroupNormalization InstanceNormalization LayerNormalization": _T.NORMALISES,
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean": _T.REDUCES,
    "ReduceMin ReduceProd ReduceSum ReduceSumSquare": _T.REDUCES,
    "ArgMax ArgMin": _T.STEPWISE,
    "Scatter ScatterElements ScatterND": _T.SELECTS,
    "TopK": _T.SELECTS | _T.STEPWISE | _T.SIZED_BY_SETTINGS,
    "Compress NonMaxSuppression NonZero Unique": _T.SELECTS | _T.SIZED_BY_RESULT,
    "Shape": _T.MEASURES | _T.MIXES_AXES,
    "Size": _T.MEASURES,
    "OneHot": _T.SIZED_BY_SETTINGS,
    "ConstantOfShape": _T.SIZED_BY_INPUTS | _T.MIXES_AXES,
    "Range": _T.SIZED_BY_INPUTS,
    "If": _T.CONTROL_FLOW | _T.SELECTS | _T.MIXES_AXES | _T.SIZED_BY_INPUTS,
    "Loop": _T.CONTROL_FLOW | _T.SELECTS | _T.MIXES_AXES | _T.SIZED_BY_RESULT,
    "Scan": _T.CONTROL_FLOW | _T.SELECTS | _T.MIXES_AXES,
    "Constant CumSum Hardmax LogSoftmax ReverseSequence RoiAlign Softmax Trilu": _T.OTHER,
    "GlobalLpPool LpNormalization MeanVarianceNormalization RMSNormalization": _T.OTHER,
    "RandomNormalLike RandomUniformLike": _T.OTHER,
}
TRAITS: dict[str, Trait] = {op: traits for ops, traits in _ROWS.items() for op in ops.split()}


@cache
def ops_with(traits: Trait) -> frozenset[str]:
    """Returns the operators that have any of these traits."""
    return frozenset(op for op, own in TRAITS.items() if own & traits)


# The layers whose weights are rounded as one matrix.
LINEAR = ops_with(Trait.WEIGHTED) - {"DeformConv", "Einsum", "GRU", "LSTM", "RNN"}
