"""Each rule fires where it must and nowhere else, and leaves an equal model."""

import itertools

import numpy as np
import onnx
import pytest

from pipeline.graph.ports import shapes
from pipeline.stages.lower.stage import findings, lower, raise_to_11
from pipeline.stages.lower.walk import SAFE_RULES, VERSION_RULES
from tests.stages.lower import form_cases, formula_cases, fusable_cases, networks, version_cases, window_cases
from tests.stages.lower.cases import assert_equal, case
from tests.support import ROOT, noise_for, outputs_of

CASES = [
    *version_cases.CASES,
    *window_cases.CASES,
    *form_cases.CASES,
    *formula_cases.CASES,
    *fusable_cases.CASES,
    *networks.CASES,
]
RULES = {rule.name for rule in (*VERSION_RULES, *SAFE_RULES)}


@pytest.mark.parametrize("example", CASES, ids=lambda example: example.name)
def test_case(example):
    model = example.model()
    before = model.SerializeToString()
    lowered, done = lower(model)
    assert model.SerializeToString() == before
    assert {finding.rule for finding in done} == example.fires
    onnx.checker.check_model(lowered, full_check=True)
    assert_equal(model, lowered)
    assert shapes(lowered)["y"] == outputs_of(model, noise_for(model))[0].shape
    assert all(node.name == node.output[0] for node in lowered.graph.node)
    assert lower(lowered)[1] == (), "a lowered model has nothing left to rewrite"


def test_every_rule_has_a_case():
    # The toolkit has no ScatterElements, so that rule serves `raise_to_11` alone, and is tested below.
    assert RULES - {rule for example in CASES for rule in example.fires} == {"old-scatter"}


def test_every_rule_is_documented():
    page = (ROOT / "docs/operators.md").read_text()
    assert [name for name in sorted(RULES) if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    "example",
    [*version_cases.UP, case("scatter", "", "y = Scatter<axis=1>(x, i, u)", (1, 4), 9, i=[[2, 0]], u=(1, 2))],
    ids=lambda example: example.name,
)
def test_raising(example):
    model = example.model()
    raised = raise_to_11(model)
    assert [(entry.domain, entry.version) for entry in raised.opset_import] == [("", 11)]
    onnx.checker.check_model(raised, full_check=True)
    assert_equal(model, raised)
    assert {node.name for node in model.graph.node} <= {node.name for node in raised.graph.node}


def _sample(count, *choices):
    every = list(itertools.product(*choices))
    return [every[index] for index in np.random.default_rng(0).choice(len(every), count, replace=False)]


def test_resizes_of_any_kind_stay_equal():
    for mode, coordinates, antialias, size in _sample(
        120,
        ['"linear"', '"cubic"']
        + [
            f'"nearest", nearest_mode="{m}"'
            for m in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        ],
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
        [0, 1],
        [[1, 2, 1, 3], [1, 2, 21, 25], [1, 2, 5, 10], [1, 1, 3, 0.5], [1, 1, 1.05, 2.3], [1, 1, 1 / 3, 0.7]],
    ):
        antialias = 0 if "nearest" in mode else antialias
        slot = '"", ' if isinstance(size[-1], int) else ""
        attributes = f'mode={mode}, coordinate_transformation_mode="{coordinates}", antialias={antialias}'
        model = case("", "", f'y = Resize<{attributes}>(x, "", {slot}s)', (1, 2, 9, 10), 19, s=size).model()
        assert_equal(model, lower(model)[0])


def test_pools_of_any_kind_stay_equal():
    for op, kernel, stride, dilation, padding, ceil, opset in _sample(
        120,
        ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "],
        [2, 3],
        [1, 2, 3],
        [1, 2],
        ["pads=[0,0,0,0]", "pads=[1,1,1,1]", "pads=[0,1,1,0]", 'auto_pad="VALID"', 'auto_pad="SAME_LOWER"'],
        [0, 1],
        [19, 22],
    ):
        if "SAME" in padding:  # onnxruntime's own padding is off with these
            dilation, stride = 1, min(stride, kernel)
        window = (
            f"kernel_shape=[{kernel},3], strides=[{stride},2], dilations=[{dilation},1], ceil_mode={ceil}"
        )
        model = case("", "", f"y = {op}{window}, {padding}>(x)", (1, 2, 7, 8), opset).model()
        assert_equal(model, lower(model)[0])


def test_findings_foretell_what_lowering_does():
    for example in version_cases.CASES:
        model = example.model()
        assert findings(model) == lower(model)[1]
