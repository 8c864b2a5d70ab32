"""ONNX's own operator tests: each case is lowered to a model that gives its outputs, or is refused."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from pipeline.errors import Refused
from pipeline.graph.runtime import DoesNotRun
from pipeline.stages import fold, load
from pipeline.stages.lower.stage import lower
from tests.support import outputs_of

pytestmark = pytest.mark.slow

MUST_LOWER = (
    "test_lppool_1d_default test_lppool_2d_dilations test_lppool_2d_same_lower test_hardmax_axis_1 "
    "test_hardmax_one_hot test_thresholdedrelu test_shrink_soft test_rotary_embedding "
    "test_rotary_embedding_3d_input test_rotary_embedding_with_interleaved_rotary_dim "
    "test_mod_float_edge_cases_fmod_0_float32 test_maxpool_3d_default test_averagepool_3d_default"
).split()


def as_vision_model(case):
    """The first input stays one, and the others become weights. None if that input is not of float32."""
    inputs, outputs = case.data_sets[0]
    if not inputs or not all(isinstance(value, np.ndarray | np.generic) for value in (*inputs, *outputs)):
        return None
    if inputs[0].dtype != np.float32 or not inputs[0].size:
        return None
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
    del model.graph.input[1:]
    return model, {model.graph.input[0].name: np.asarray(inputs[0])}, outputs


def agree(got, wanted):
    return all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)
        for a, b in zip(got, wanted, strict=True)
    )


def outcome(model, feeds, wanted):
    try:
        before = outputs_of(model, feeds)
    except DoesNotRun:
        return "onnxruntime does not run it"
    try:
        lowered = lower(fold.apply(load.apply(model).model).model)[0]
    except Refused:
        return "refused"
    got = outputs_of(lowered, feeds)
    # Where onnxruntime departs from the test, it is what a run compares with.
    return "lowered" if agree(got, wanted) or agree(got, before) else "wrong"


def test_no_case_is_wrong():
    with warnings.catch_warnings(action="ignore"):
        cases = {case.name: as_vision_model(case) for case in collect_testcases(None)}
    outcomes = {name: outcome(*given) for name, given in cases.items() if given}
    assert [name for name, found in outcomes.items() if found == "wrong"] == []
    assert {name: outcomes[name] for name in MUST_LOWER} == dict.fromkeys(MUST_LOWER, "lowered")
