import onnx

from pipeline import codegen
from pipeline.graph import ops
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
