"""How each operator treats axes. A rule gives the shape of a node's outputs: one for all, or a list."""

from collections.abc import Callable

import onnx_ir as ir

from pipeline.stages.size.axes import Shape
from pipeline.stages.size.rules import arrange, broadcast, resample, reshape, slicing, windows
from pipeline.stages.size.walk import Walk

Rule = Callable[[Walk, ir.Node], Shape | list[Shape | None] | None]

_GROUPS: dict[str, Rule] = {
    "Abs Acos Asin Atan Cast CastLike Ceil Celu Clip Cos Cosh CumSum Dropout Elu Erf Exp Floor Gelu "
    "HardSigmoid HardSwish Hardmax Identity IsInf IsNaN LeakyRelu Log LogSoftmax LpNormalization LRN "
    "MeanVarianceNormalization Mish Neg Not RandomNormalLike RandomUniformLike Reciprocal Relu Round Selu "
    "Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu "
    "Trilu": Walk.shape,
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum "
    "Where Xor LayerNormalization RMSNormalization": broadcast.elementwise,
    "BatchNormalization InstanceNormalization GroupNormalization": broadcast.per_channel,
    "Concat": broadcast.concat,
    "MatMul": broadcast.matmul,
    "Gemm": broadcast.gemm,
    "Einsum": broadcast.einsum,
    "ScatterND": broadcast.scatter,
    "GRU LSTM RNN": broadcast.recurrent,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "AveragePool LpPool MaxPool": windows.pool,
    "GlobalAveragePool GlobalLpPool GlobalMaxPool": windows.global_pool,
    "Pad": windows.pad,
    "Resize Upsample": resample.resize,
    "Expand": resample.expand,
    "Tile": resample.tile,
    "GridSample": resample.grid_sample,
    "Reshape": reshape.reshape,
    "Flatten": arrange.flatten,
    "Transpose": arrange.transpose,
    "Squeeze": arrange.squeeze,
    "Unsqueeze": arrange.unsqueeze,
    "DepthToSpace SpaceToDepth": arrange.blocks,
    "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare": arrange.reduce,
    "Slice": slicing.slice_,
    "Split": slicing.split,
    "Gather": slicing.gather,
    "GatherElements": slicing.gather_elements,
    "TopK": slicing.top_k,
    "Compress GatherND NonMaxSuppression NonZero RoiAlign Unique": slicing.by_content,
}
RULES: dict[str, Rule] = {op: rule for ops, rule in _GROUPS.items() for op in ops.split()}
