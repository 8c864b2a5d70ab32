import numpy as np
import onnx
import pytest

from pipeline.graph.runtime import DoesNotRun, Session, model_of, with_arenas
from pipeline.graph.shapes import inferred
from tests.support import build, random


def filling():
    shape = onnx.helper.make_tensor_value_info("shape", onnx.TensorProto.INT64, [1])
    return Session(
        model_of([onnx.helper.make_node("ConstantOfShape", ["shape"], ["y"])], 11, {}, [shape]), ["y"]
    )


@pytest.mark.parametrize("arenas", [False, True])
def test_a_failed_allocation_is_not_blamed_on_the_model(arenas):
    with with_arenas(arenas), pytest.raises(MemoryError):
        filling()({"shape": np.array([2**56])})  # more than any address space


def test_another_failure_is():
    with pytest.raises(DoesNotRun):
        filling()({"shape": np.array([-1])})


def test_inference_without_the_large_weights_gives_what_onnx_gives_with_them():
    model = build(
        "g (float[1,16,8,8] x) => (float[1,16,6,6] y) { a = Conv(x, w) y = Relu(a) }", w=random(16, 16, 3, 3)
    )
    del model.graph.value_info[:]
    assert inferred(model) == onnx.shape_inference.infer_shapes(model, data_prop=True) != model
