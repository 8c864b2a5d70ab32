"""`prep inspect`: the facts that it shows of an ONNX model, and what may go wrong on the way to the NPU."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import onnx

from pipeline.commands import timing
from pipeline.errors import Refused, quoted
from pipeline.graph.cost import multiply_adds, weight_count
from pipeline.graph.edit import Draft
from pipeline.graph.layout import Layouts
from pipeline.graph.ports import ImageInput, axes_of, graphs, opset_of, shape_of, static
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.shapes import with_shapes
from pipeline.output.describe import describe
from pipeline.output.manifest import Port
from pipeline.stages import fold, load
from pipeline.stages.cut.ranges import range_warnings
from pipeline.stages.fused import fused_nodes
from pipeline.stages.lower.stage import findings
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.plan import Planner
from pipeline.stages.size.walk import Stop
from pipeline.stages.size.write import with_inputs
from pipeline.targets.timing.speed import Speed
from pipeline.verify.samples import lengths_for, noise

Kind = Literal["model", "input", "free-axis", "baked-size", "operator", "range"]
# "mended": `prep run` sees to it. "config": it needs a key. "blocks": as it stands, `prep run` refuses it.
Level = Literal["blocks", "config", "mended"]


@dataclass(frozen=True)
class Risk:
    kind: Kind
    level: Level
    says: str
    nodes: tuple[str, ...] = ()
    evidence: str | None = None  # for an operator: whether the toolkit was seen to fail, or is documented to


def _risks_of_model(model: onnx.ModelProto) -> tuple[list[Risk], onnx.ModelProto | None]:
    """And the folded model, if it runs."""
    risks, folded = [], None
    if len(model.graph.input) > 1:
        says = (
            f"it has {len(model.graph.input)} inputs, and [target] takes a model whose only input is the image; "
            "give the others their values in input.constants"
        )
        risks.append(Risk("input", "config", says))
    try:
        samples = [noise(model, lengths_for(model), 0)]
        Session(model)(samples[0])
        model = folded = fold.apply(_with_lengths_of(model, samples[0])).model
        risks += (Risk("range", "config", warning) for warning in range_warnings(model, samples))
    except (DoesNotRun, Refused) as reason:
        risks.append(Risk("model", "blocks", f"it does not run in onnxruntime: {reason}"))
    levels: dict[str, Level] = {"rewrite": "mended", "undecided": "config", "refuse": "blocks"}
    for found in findings(model):
        risks.append(
            Risk("operator", levels[found.action], f"{found.what}; {found.why}", found.nodes, found.evidence)
        )
    return risks, folded


def _with_lengths_of(model: onnx.ModelProto, sample: Tensors) -> onnx.ModelProto:
    """`prep run` fixes free axes before it lowers the model, so they are no fault of an operator."""
    if all(static(shape_of(info)) is not None for info in model.graph.input):
        return model
    inputs = [
        onnx.helper.make_tensor_value_info(
            info.name, info.type.tensor_type.elem_type, sample[info.name].shape
        )
        for info in model.graph.input
    ]
    return with_inputs(model, inputs)


def _risks_of_size(model: onnx.ModelProto, image: ImageInput) -> Iterator[Risk]:
    axes = axes_of(model, image)
    lengths = {role: length for role in SIDES if isinstance(length := axes[role], int)}
    if "n" not in lengths:
        yield Risk("free-axis", "mended", f"{quoted(image.name)} has a free batch, which becomes 1")
    elif lengths["n"] != 1:
        says = f"{quoted(image.name)} has a batch of {lengths['n']}, and calibration needs 1; set input.batch = 1"
        yield Risk("input", "config", says)
    if free := [SIDES[role] for role in "hw" if role not in lengths]:
        keys = " and ".join(f"input.{side}" for side in free)
        says = (
            f"{quoted(image.name)} has a free {' and '.join(free)}, and the NPU runs fixed sizes; set {keys}"
        )
        yield Risk("free-axis", "config", says)
        return
    nodes: dict[str, list[str]] = {}
    try:
        for site in Planner(Draft(model).model, image, frozenset("hw")).baked_sites({"n": 1, **lengths}):
            nodes.setdefault(f"{site.node.op_type} {site.what} ({site.rule})", []).append(
                site.node.name or ""
            )
    except Stop as obstacle:
        yield Risk("baked-size", "config", f"its height and width cannot be changed: {obstacle}")
    for what, names in nodes.items():
        yield Risk(
            "baked-size", "mended", f"{what} is made for this size, and is rebuilt for another", tuple(names)
        )


@dataclass(frozen=True)
class Inspection:
    producer: str
    opset: int
    ir_version: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    layout_evidence: dict[str, str]  # by the name of each input with four axes
    operators: dict[str, int]  # the commonest first
    weights: int
    multiply_adds: int | None  # None where an axis is free
    risks: tuple[Risk, ...]  # the gravest first
    speed: Speed | None  # of the model as it is; None where its size is free, or it does not run


def inspect_model(original: onnx.ModelProto) -> Inspection:
    speed = None
    try:
        loaded = load.apply(original)
    except Refused as refusal:
        model, found = (
            with_shapes(original),
            [Risk("model", "blocks", refusal.finding)],
        )
    else:
        model = loaded.model
        found, folded = _risks_of_model(model)
        if folded and all(
            static((shape_of(info) or (None, None))[1:]) is not None for info in model.graph.input
        ):
            speed = timing.of_model(folded)
        if load.holds_float16(original):
            found.append(Risk("model", "mended", "it holds float16, which is made float32"))
        if fused := fused_nodes(original):
            says = "onnxruntime's fused operators are written as standard ones, where they have such a form"
            found.append(Risk("model", "mended", says, fused))
    layouts = Layouts(model)
    evidence = {
        info.name: layouts.of_input(info.name) for info in model.graph.input if len(shape_of(info) or ()) == 4
    }
    if not evidence:
        found.append(Risk("input", "blocks", "no input has the four axes of an image"))
    for name, shown in evidence.items():
        if shown.layout is None:
            found.append(
                Risk(
                    "input",
                    "config",
                    f"the graph does not show the layout of {quoted(name)}; set input.layout",
                )
            )
        elif len(evidence) == 1 and not any(
            risk.kind == "model" and risk.level == "blocks" for risk in found
        ):
            found += _risks_of_size(model, ImageInput(name, shown.layout))
    types = {port.name: port.dtype for ports in describe(original) for port in ports}
    inputs, outputs = (
        tuple(replace(port, dtype=types[port.name]) for port in ports) for ports in describe(model)
    )
    counts = Counter(node.op_type for graph in graphs(original.graph) for node in graph.node)
    return Inspection(
        producer=f"{original.producer_name} {original.producer_version}".strip(),
        opset=opset_of(original),
        ir_version=original.ir_version,
        inputs=inputs,
        outputs=outputs,
        layout_evidence={name: shown.why for name, shown in evidence.items()},
        operators=dict(counts.most_common()),
        weights=weight_count(model),
        multiply_adds=multiply_adds(model),
        risks=tuple(sorted(found, key=lambda risk: get_args(Level).index(risk.level))),
        speed=speed,
    )
