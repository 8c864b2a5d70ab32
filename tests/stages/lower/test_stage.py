"""The lower stage and `raise_to_11`, on whole models."""

import numpy as np
import onnx
import pytest

from pipeline.stages import fold, load
from pipeline.stages.lower import stage as lower
from pipeline.stages.lower.stage import raise_to_11
from tests.stages.lower import networks
from tests.stages.lower.cases import assert_equal, case
from tests.support import build, outputs_of, random


def test_notes_count_the_nodes_of_each_rule():
    model = case("", "", "a = HardSwish(x); b = HardSwish(a); y = Mul(b, b)", opset=14).model()
    summary, swish, square = lower.apply(model).notes
    assert summary == "opset 14 to 11, IR 6; 3 nodes rewritten"
    assert swish.startswith("2 x HardSwish becomes HardSigmoid and Mul (observed: ")
    assert square.startswith("1 x Mul of a tensor with itself becomes Pow (documented: ")


@pytest.mark.parametrize("example", networks.CASES, ids=lambda example: example.name)
def test_tensors_keep_their_names_and_the_bytes_repeat(example):
    model = example.model()
    lowered = lower.apply(model).model
    assert {n for node in model.graph.node for n in node.output} <= {
        n for node in lowered.graph.node for n in node.output
    }
    assert lowered.SerializeToString() == lower.apply(model).model.SerializeToString()


def test_functions_are_inlined_and_newer_fields_dropped():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1, "ai.onnx.ml" : 3], metadata_props: ["names": "cat"]>
        g (float[1,3] x) => (float[1,3] y) { a = local.Act(x)  y = Relu(a) }
        <domain: "local", opset_import: ["" : 18]>
        Act (p) => (q) { q = Mish(p) }""")
    for item in (model.graph, *model.graph.node, *model.graph.input):
        item.metadata_props.add(key="stack_trace", value="somewhere")
    lowered = lower.apply(model).model
    assert (lowered.ir_version, [(o.domain, o.version) for o in lowered.opset_import]) == (6, [("", 11)])
    assert not lowered.functions
    assert b"stack_trace" not in lowered.SerializeToString()
    assert [entry.key for entry in lowered.metadata_props] == ["names"]  # IR 6 has the model's own
    assert_equal(model, lowered)


def test_raising_reaches_into_branches_and_keeps_free_sizes():
    model = build(
        """g (float[1,2,H,W] x) => (float y) {
            u = Upsample(x, twice)
            y = If<then_branch = a () => (float p) { p = Clip<min=0.0, max=0.5>(u) },
                   else_branch = b () => (float q) { q = Relu(u) }>(yes)
        }""",
        9,
        twice=np.array([1, 1, 2, 2], np.float32),
        yes=True,
    )
    feeds = {"x": random(1, 2, 3, 5)}
    assert (outputs_of(raise_to_11(model), feeds)[0] == outputs_of(model, feeds)[0]).all()


def test_raising_leaves_a_later_opset_alone():
    model = case("", "", "y = HardSwish(x)", opset=14).model()
    assert raise_to_11(model) is model


@pytest.mark.parametrize("name", ["resnet18", "deeplabv3", "ultraface_rfb_320"])
def test_real_models(shared, name):
    model = fold.apply(load.apply(onnx.load(shared / f"models/{name}.onnx")).model).model
    lowered = lower.apply(model).model
    onnx.checker.check_model(lowered, full_check=True)
    assert_equal(model, lowered)
