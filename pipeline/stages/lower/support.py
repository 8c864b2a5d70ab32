"""What may be left after the rules: nodes that opset 11 defines as they stand, and that the toolkit imports."""

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.stages.lower.rule import CUT, FOLDS, Evidence, NoForm, Site
from pipeline.stages.lower.sequences import is_only_indexed
from pipeline.targets.acuity import OPSET

_Parameter = onnx.defs.OpSchema.FormalParameter
_Option = onnx.defs.OpSchema.FormalParameterOption

# Those that Khadas's importer and both acuitylite versions take, less those that are always rewritten.
SUPPORTED = frozenset(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv ConvTranspose
    DepthToSpace Div Dropout Elu Equal Erf Exp Expand Flatten Floor Gather GatherND
    Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid Identity InstanceNormalization LRN LeakyRelu
    Less Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Or PRelu Pad Pow Reciprocal ReduceL1
    ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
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


def require_valid(node: ir.Node) -> None:
    if node.domain:
        way_out = "export the model with standard operators only, or name the node's input in outputs.cut"
        raise NoForm(
            f"is of the domain {quoted(node.domain)}, not a standard operator", way_out, "documented"
        )
    if (
        not onnx.defs.has(node.op_type, OPSET)
        or (schema := onnx.defs.get_schema(node.op_type, OPSET)).deprecated
    ):
        raise NoForm("has no equal form in opset 11")
    for name, given in node.attributes.items():
        if name == "training_mode":
            raise NoForm("is in training mode", "export the model in evaluation mode")
        if name not in schema.attributes or schema.attributes[name].type != getattr(
            schema.AttrType, given.type.name
        ):
            raise NoForm(f"has the attribute {quoted(name)}, which opset 11 does not define so")
    for name, defined in schema.attributes.items():
        if defined.required and name not in node.attributes:
            raise NoForm(f"lacks the attribute {quoted(name)}, which opset 11 needs")
    bound: dict[str, ir.DataType] = {}
    _require_fit("input", node.inputs, schema.inputs, bound)
    _require_fit("output", node.outputs, schema.outputs, bound)


def _require_fit(
    side: str, values: Sequence[ir.Value | None], formal: Sequence[_Parameter], bound: dict[str, ir.DataType]
) -> None:
    """`bound` holds the type that each of the schema's type variables has taken so far."""
    if len(values) > len(formal) and not (formal and formal[-1].option == _Option.Variadic):
        raise NoForm(f"has {len(values)} {side}s, where opset 11 allows {len(formal)}")
    for index in range(max(len(values), len(formal))):
        parameter = formal[min(index, len(formal) - 1)]
        value = values[index] if index < len(values) else None
        if value is None or not value.name:
            if parameter.option != _Option.Optional:
                raise NoForm(f"lacks the {side} {quoted(parameter.name)}, which opset 11 needs")
        elif isinstance(value.type, ir.TensorType) and (kind := value.type.dtype) != ir.DataType.UNDEFINED:
            agrees = not parameter.is_homogeneous or bound.setdefault(parameter.type_str, kind) == kind
            if f"tensor({kind.name.lower()})" not in parameter.types or not agrees:
                what = f"{side} {quoted(parameter.name)}"
                raise NoForm(
                    f"has an {what} of type {kind.name.lower()}, which opset 11 does not allow there"
                )


def require_supported(site: Site) -> None:
    op = site.node.op_type
    if op in _SECOND_OUTPUTS and any(out.uses() or out.is_graph_output() for out in site.node.outputs[1:]):
        raise NoForm(
            f"has its {_SECOND_OUTPUTS[op]} in use, which Khadas's importer does not give", CUT, "read"
        )
    if op not in SUPPORTED and not is_only_indexed(site.node):
        known = (refusal for ops, refusal in _REFUSED.items() if op in ops.split())
        raise NoForm(*next(known, ("has no rule in the toolkit's importer", CUT, "observed")))
    if op in _WITH_SETTINGS:
        for index, value in enumerate(site.node.inputs[1:], 1):
            if value is not None and not value.meta.get(FOLDS):
                site.setting(index, _WITH_SETTINGS[op])
