"""Which operators of opset 11 the toolkit can import."""

from pipeline.stages.lower.rule import CUT, FOLDS, Evidence, NoForm, Site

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
_AUTO_CUT = 'set outputs.cut to "auto" or to the tensors in front of it, so that it runs in tail.onnx'
# The others of which more is known than that they have no rule: the finding, the way out and the evidence.
_REFUSED: dict[str, tuple[str, str, Evidence]] = {
    "If Loop Scan NonMaxSuppression": ("is in no operator list of the toolkit", _AUTO_CUT, "documented"),
    "NonZero": ("gives a tensor whose size depends on the picture", CUT, "documented"),
    "LSTM GRU": (
        "is recurrent, and both importers failed on each such layer that was tried",
        CUT,
        "observed",
    ),
    "Acosh Atan Atanh ConstantOfShape OneHot Range RoiAlign Round Tan": (
        "has no rule in acuitylite 6.6.0, whose importer is the nearest to Khadas's",
        CUT,
        "observed",
    ),
    "MaxRoiPool": ("has no rule in Khadas's importer", CUT, "read"),
    "TopK": ("has no rule in Khadas's importer", _AUTO_CUT, "read"),
}
_SECOND_OUTPUTS = {"Dropout": "mask", "MaxPool": "indices"}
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
    if op in _SECOND_OUTPUTS and any(out.uses() or out.is_graph_output() for out in site.node.outputs[1:]):
        raise NoForm(
            f"has its {_SECOND_OUTPUTS[op]} in use, which Khadas's importer does not give", CUT, "read"
        )
    if op not in SUPPORTED:
        known = (refusal for ops, refusal in _REFUSED.items() if op in ops.split())
        raise NoForm(*next(known, ("has no rule in the toolkit's importer", CUT, "observed")))
    if op in _WITH_SETTINGS:
        for index, value in enumerate(site.node.inputs[1:], 1):
            if value is not None and not value.meta.get(FOLDS):
                site.setting(index, _WITH_SETTINGS[op])
