"""`prep inspect`: the facts that it shows of an ONNX model, and what may go wrong on the way to the NPU."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import onnx

from pipeline.commands import timing
from pipeline.config.schema import PreprocessSection
from pipeline.errors import Refused, quoted
from pipeline.graph.cost import multiply_adds, weight_count
from pipeline.graph.edit import Draft
from pipeline.graph.layout import Layouts
from pipeline.graph.ports import ImageInput, axes_of, graphs, opset_of, shape_of, static
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.shapes import with_shapes
from pipeline.graph.view import View
from pipeline.output.describe import describe
from pipeline.output.manifest import Port
from pipeline.portable.fit import Size
from pipeline.quantize.network import Network
from pipeline.routes.listing import choose_routes
from pipeline.routes.tflite.rules import lacking_forms
from pipeline.stages import fold, load
from pipeline.stages.cut import auto
from pipeline.stages.cut.ranges import range_warnings
from pipeline.stages.fused import fused_nodes
from pipeline.stages.lower.stage import findings, lower
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.plan import Planner
from pipeline.stages.size.walk import Stop
from pipeline.stages.size.write import with_inputs
from pipeline.targets.absorb import absorb
from pipeline.targets.boards import BOARDS, Target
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


def _routes_of(model: onnx.ModelProto) -> dict[str, str | None]:
    """Takes the model as `prep init` would have it: in uint8, in its own layout, and cut by "fast"."""
    view = View(model)
    try:
        kept = auto.choose(view, (), fast=True).tensors
        head = view.extract(
            view.upstream(kept), model.graph.input, list(map(onnx.helper.make_empty_tensor_value_info, kept))
        )
        network = Network(absorb(lower(with_shapes(head))[0]))
    except (DoesNotRun, Refused):
        return {}  # The risks say why.
    layout = Layouts(model).of_input(view.inputs[0]).layout or "nchw"
    preprocessing = PreprocessSection(color="rgb").for_network(Size(1, 1), layout, 1)
    obstacles = choose_routes(Target("vim3"), None, preprocessing)[1] | {"tflite": lacking_forms(network)}
    return {name: obstacles.get(name) for name in BOARDS["vim3"].routes}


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
    # For each route of a VIM3: why the model would not get it, or None. It is empty where that is not known yet.
    routes: dict[str, str | None]
    speed: Speed | None  # of the model as it is; None where its size is free, or it does not run


def inspect_model(original: onnx.ModelProto) -> Inspection:
    speed, routes = None, {}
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
        routes = _routes_of(folded) if folded and len(folded.graph.input) == 1 else {}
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
        routes=routes,
        speed=speed,
    )
