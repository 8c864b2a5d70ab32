import onnx
import pytest

from pipeline import codegen
from pipeline.graph import ops
from pipeline.quantize.gradients import backward
from pipeline.routes.tflite import rules as tflite
from pipeline.stages.lower.support import SUPPORTED
from pipeline.stages.size import rules


def test_every_operator_that_prep_supports_has_one_row():
    listed = [op for row in ops._ROWS for op in row.split()]
    assert len(listed) == len(set(listed))
    assert (SUPPORTED | codegen.RULES.keys() | rules.RULES.keys()) - ops.TRAITS.keys() == set()


def test_every_row_names_an_operator_of_onnx():
    known = {schema.name for schema in onnx.defs.get_all_schemas_with_history()}
    assert ops.TRAITS.keys() - known <= {
        "RMSNormalization",
        "Swish",
    }  # newer than the oldest onnx that prep takes


FOLDED = {"Constant Shape Size": "it is a constant once the size is fixed"}
LOGIC = "And Equal Greater Less Or Where Xor"
# For each table of rules, the supported operators that it lacks, with the reason.
EXEMPT = {
    "gradients": (
        backward.RULES,
        FOLDED | {"ArgMax ArgMin": "it gives integers, so the probes start in front of it"},
    ),
    "tflite": (
        tflite.RULES,
        FOLDED
        | {
            f"{LOGIC} GatherND ScatterND Mod Ceil Floor": "no form without a shader is known",
            "LRN LogSoftmax ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd ReverseSequence": "it is rare",
        },
    ),
    "size": (rules.RULES, FOLDED | {"ReverseSequence": "a new size is refused, with the node's name"}),
    "tail": (
        codegen.RULES,
        FOLDED
        | {
            "AveragePool ConvTranspose Elu Erf InstanceNormalization LRN Softsign SpaceToDepth": "it stays on the NPU",
            "GatherND ReduceLogSum ReduceLogSumExp ReverseSequence Sign": "it is rare, and the run warns of it",
        },
    ),
}


@pytest.mark.parametrize("table", EXEMPT)
def test_every_supported_operator_has_a_rule_or_an_exemption(table):
    given, exempt = EXEMPT[table]
    assert SUPPORTED - given.keys() == {op for names in exempt for op in names.split()} - given.keys()
    assert {op for names in exempt.keys() - FOLDED.keys() for op in names.split()}.isdisjoint(given)


def test_every_fused_layer_has_a_rule_where_layers_count():
    fused = {"Gelu", "HardSwish", "LayerNormalization", "MatMul", "Swish"}
    assert fused <= backward.RULES.keys() and fused - tflite.RULES.keys() == {
        "Swish"
    }  # which is written as two
