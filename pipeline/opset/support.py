"""Which operators of opset 11 the toolkit can import."""

from pipeline.opset.rule import FOLDS, NoForm, Site

# Those that both importers have a rule for, less those that the rules here always rewrite.
SUPPORTED = frozenset(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv ConvTranspose
    CumSum DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND
    Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity InstanceNormalization LRN LeakyRelu
    Less Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Not Or PRelu Pad Pow Reciprocal ReduceL1
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
    Relu Reshape Resize ReverseSequence MaxRoiPool ScatterND Shape Sigmoid Sign Sin Size Slice Softmax Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where Xor
    """.split()
)
_ONLY_NEW = frozenset(
    {"Acosh", "Atan", "Atanh", "ConstantOfShape", "OneHot", "Range", "RoiAlign", "Round", "Tan"}
)
_FOR_THE_CPU = frozenset({"If", "Loop", "Scan", "NonMaxSuppression"})
# The importer makes settings of all their inputs but the first, so those have to be constants.
_WITH_SETTINGS = {
    "BatchNormalization": "statistics",
    "Conv": "weights",
    "ConvTranspose": "weights",
    "CumSum": "axis",
    "Expand": "shape",
    "InstanceNormalization": "scale or bias",
    "Reshape": "shape",
    "Slice": "bounds",
    "Tile": "repeats",
    "TopK": "k",
}


def require_supported(site: Site) -> None:
    op = site.node.op_type
    if op in _FOR_THE_CPU:
        way_out = 'set outputs.cut to "auto" or to the tensors in front of it, so that it runs in tail.onnx'
        raise NoForm("is in no operator list of the toolkit", way_out, "documented")
    if op == "NonZero":
        raise NoForm("gives a tensor whose size depends on the picture", evidence="documented")
    if op in ("LSTM", "GRU"):
        raise NoForm("is recurrent, and both importers failed on each such layer that was tried")
    if op in _ONLY_NEW:
        raise NoForm("has no rule in acuitylite 6.6.0, whose importer is the nearest to Khadas's")
    if op not in SUPPORTED:
        raise NoForm("has no rule in the toolkit's importer")
    if op in _WITH_SETTINGS:
        for index, value in enumerate(site.node.inputs[1:], 1):
            if value is not None and not value.meta.get(FOLDS):
                site.setting(index, _WITH_SETTINGS[op])
