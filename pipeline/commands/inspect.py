"""`prep inspect`: gathers the facts that it shows of an ONNX model."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import get_args

import onnx

from pipeline.commands import risks
from pipeline.commands.risks import Risk
from pipeline.errors import Refused, quoted
from pipeline.graph.cost import multiply_adds, weight_count
from pipeline.graph.layout import Layouts
from pipeline.graph.ports import ImageInput, graphs, opset_of, shape_of
from pipeline.graph.shapes import with_shapes
from pipeline.output.describe import describe
from pipeline.output.manifest import Port
from pipeline.stages import load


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


def inspect_model(original: onnx.ModelProto) -> Inspection:
    try:
        loaded = load.apply(original)
    except Refused as refusal:
        model, found = (
            with_shapes(original),
            [Risk("model", "blocks", refusal.finding)],
        )
    else:
        model = loaded.model
        found = list(risks.of_model(model))
        if load.holds_float16(original):
            found.append(Risk("model", "mended", "it holds float16, which is made float32"))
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
            found += risks.of_size(model, ImageInput(name, shown.layout))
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
        risks=tuple(sorted(found, key=lambda risk: get_args(risks.Level).index(risk.level))),
    )
