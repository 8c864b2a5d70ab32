"""The first arithmetic on the model's input, in a form that makes the toolkit quantize that input."""

import onnx_ir as ir

from pipeline.graph.nodes import constant_of
from pipeline.stages.lower.rule import Replacement, Rule, Site, computed_inputs

# In the toolkit, these give their input the range of their reader, so they hide nothing.
PASS_RANGE_BACK = "Concat Gather Identity Reshape Resize Slice Split Squeeze Transpose Unsqueeze".split()


def _is_input(value: ir.Value) -> bool:
    """Whether it holds the model's input, only moved about, and no Conv or Mul reads it on the way."""
    while not any(reader.op_type in ("Conv", "Mul") for reader in value.consumers()):
        source = value.producer()
        if source is None or source.op_type not in PASS_RANGE_BACK or not computed_inputs(source):
            return value.is_graph_input()
        value = computed_inputs(source)[0]
    return False


def _mul_first(site: Site) -> Replacement:
    computed = computed_inputs(site.node)
    if len(computed) != 1 or computed[0].dtype != ir.DataType.FLOAT or not _is_input(computed[0]):
        return None
    if site.node.op_type == "Div" and (divisor := constant_of(site.input(1))) is not None and divisor.all():
        return site.op("Mul", site.x, 1 / divisor)
    same = site.op("Mul", computed[0], 1.0)
    return site.again(*(same if value is computed[0] else value for value in site.node.inputs))


RULES = (
    Rule(
        "Add Sub Div",
        _mul_first,
        "of the model's input and a constant becomes or follows a Mul",
        "both toolkits otherwise leave the input in float16, and say nothing",
    ),
)
