"""How each operator treats axes. A rule gives the shape of a node's outputs: one for all, or a list."""

from collections.abc import Callable

import onnx_ir as ir

from pipeline.graph.ops import Trait, ops_with
from pipeline.stages.size.axes import FollowedShape
from pipeline.stages.size.rules import arrange, broadcast, resample, reshape, slicing, windows
from pipeline.stages.size.walk import SizeWalk

AxisRule = Callable[[SizeWalk, ir.Node], FollowedShape | list[FollowedShape | None] | None]

_GROUPS: dict[str, AxisRule] = {
    "Cast CastLike Clip CumSum Dropout Hardmax Identity LogSoftmax LpNormalization LRN "
    "MeanVarianceNormalization RandomNormalLike RandomUniformLike Softmax Trilu": SizeWalk.shape,
    "LayerNormalization RMSNormalization": broadcast.elementwise,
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
    "ArgMax ArgMin": arrange.reduce,
    "Slice": slicing.slice_,
    "Split": slicing.split,
    "Gather": slicing.gather,
    "GatherElements": slicing.gather_elements,
    "TopK": slicing.top_k,
    "Compress GatherND NonMaxSuppression NonZero RoiAlign Unique": slicing.by_content,
}
# An operator that is named above has that rule, whatever its traits.
RULES: dict[str, AxisRule] = {
    **dict.fromkeys(ops_with(Trait.ELEMENTWISE), broadcast.elementwise),
    **dict.fromkeys(ops_with(Trait.REDUCES), arrange.reduce),
    **{op: rule for ops, rule in _GROUPS.items() for op in ops.split()},
}
