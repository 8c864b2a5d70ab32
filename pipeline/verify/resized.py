"""Tests a change of size: the model runs, has the shapes that it declares, and can be changed back."""

from collections.abc import Callable, Sequence

import onnx

from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.graph.ports import shape_text, shapes, written
from pipeline.graph.runtime import Session, Tensors
from pipeline.output.manifest import Check
from pipeline.verify.claims import Resized, Same
from pipeline.verify.same import check_same, must_run


def check_resized(
    old: onnx.ModelProto,
    new: onnx.ModelProto,
    claim: Resized,
    new_samples: Sequence[Tensors],
    old_samples: Callable[[], Sequence[Tensors]],
) -> tuple[Check, ...]:
    _check_shapes(new, new_samples)
    checks = (Check("runs with the declared shapes", True),)
    if claim.restore is None:
        return checks
    try:
        restored = claim.restore()
    except Refused as refusal:
        raise CheckFailed(f"the new size cannot be changed back: {refusal}") from None
    return checks + check_same(old, restored, Same(says="changing back restores the outputs"), old_samples())


def _check_shapes(model: onnx.ModelProto, samples: Sequence[Tensors]) -> None:
    declared = shapes(model)
    names = [name for name in written(model.graph) if name in declared]
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.value_info[:]
    probe.graph.node.extend(
        onnx.NodeProto(op_type="Shape", input=[name], output=[f"{name}\n shape"]) for name in names
    )
    with must_run():
        session = Session(probe, (f"{name}\n shape" for name in names))
        results = [session(sample) for sample in samples]
    for values in results:
        for name in names:
            real, said = values[f"{name}\n shape"].tolist(), declared[name]
            if len(real) != len(said) or any(
                isinstance(d, int) and d != r for d, r in zip(said, real, strict=True)
            ):
                raise CheckFailed(
                    f"tensor {quoted(name)} is declared as {shape_text(said)} and comes out as {shape_text(real)}"
                )
