"""Which operators of opset 11 the toolkit can import."""

from pipeline.stages.lower.rule import CUT, FOLDS, NoForm, Site

# Those that Khadas's importer and both acuitylite versions take, less those that are always rewritten.
SUPPORTED = frozenset(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv ConvTranspose
    DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather GatherND
    Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity InstanceNormalization LRN LeakyRelu
    Less Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Or PRelu Pad Pow Reciprocal ReduceL1
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
    Relu Reshape Resize ReverseSequence ScatterND Shape Sigmoid Sign Sin Size Slice Softmax Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where Xor
    """.split()
)
_ONLY_NEW = frozenset(
    {"Acosh", "Atan", "Atanh", "ConstantOfShape", "OneHot", "Range", "RoiAlign", "Round", "Tan"}
)
_AUTO_CUT = 'set outputs.cut to "auto" or to the tensors in front of it, so that it runs in tail.onnx'
_NOT_IN_KHADAS = {"MaxRoiPool": CUT, "TopK": _AUTO_CUT}  # and the way out
_SECOND_OUTPUTS = {"Dropout": "mask", "MaxPool": "indices"}
_FOR_THE_CPU = frozenset({"If", "Loop", "Scan", "NonMaxSuppression"})
# The importer makes settings of all their inputs but the first, so those have to be constants.
_WITH_SETTINGS = {
    "BatchNormalization": "statistics",
    "Conv": "weights",
    "ConvTranspose": "weights",
    "Expand": "shape",
    "InstanceNormalization": "scale or bias",
    "Reshape": "shape",
    "Slice": "bounds",
    "Tile": "repeats",
}


def require_supported(site: Site) -> None:
    op = site.node.op_type
    if op in _FOR_THE_CPU:
        raise NoForm("is in no operator list of the toolkit", _AUTO_CUT, "documented")
    if op == "NonZero":
        raise NoForm("gives a tensor whose size depends on the picture", evidence="documented")
    if op in ("LSTM", "GRU"):
        raise NoForm("is recurrent, and both importers failed on each such layer that was tried")
    if op in _ONLY_NEW:
        raise NoForm("has no rule in acuitylite 6.6.0, whose importer is the nearest to Khadas's")
    if op in _NOT_IN_KHADAS:
        raise NoForm("has no rule in Khadas's importer", _NOT_IN_KHADAS[op], "read")
    if op in _SECOND_OUTPUTS and any(out.uses() or out.is_graph_output() for out in site.node.outputs[1:]):
        raise NoForm(
            f"has its {_SECOND_OUTPUTS[op]} in use, which Khadas's importer does not give", CUT, "read"
        )
    if op not in SUPPORTED:
        raise NoForm("has no rule in the toolkit's importer")
    if op in _WITH_SETTINGS:
        for index, value in enumerate(site.node.inputs[1:], 1):
            if value is not None and not value.meta.get(FOLDS):
                site.setting(index, _WITH_SETTINGS[op])
