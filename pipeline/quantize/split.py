"""Splits the worst layers into groups of channels, each with scales of its own.

Each group gets a copy of its region, with its own rows of the weights, and a Concat joins them again. That is
exact, and adds layers but no multiply-adds.
"""

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.graph.edit import Draft
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Extremes
from pipeline.quantize.regions import Region, plan
from pipeline.quantize.survey import Survey
from pipeline.targets.boards import Quantization


def split(
    network: Network, extremes: Extremes, survey: Survey, quantization: Quantization
) -> tuple[onnx.ModelProto, Extremes, list[str]]:
    """The new model, its tensors' extremes, and a note for each region that was split."""
    regions = plan(network, extremes, survey, quantization)
    if not regions:
        return network.model, extremes, []
    splitter = _Splitter(network, extremes)
    for region in regions:  # the readers first, since one may head another region
        splitter.reorder_readers(region)
    for region in regions:
        branches = [splitter.branch(region, number) for number in range(len(region.groups))]
        for name in region.exits:
            splitter.join(region, name, [branch[name] for branch in branches])
    notes = [f"{quoted(region.layers[0].name)} into {len(region.groups)}" for region in regions]
    return splitter.draft.finish(), splitter.extremes, notes


class _Splitter:
    def __init__(self, network: Network, extremes: Extremes) -> None:
        self.draft, self.extremes, self.constants = (
            Draft(network.model),
            dict(extremes),
            dict(network.constants),
        )
        self.nodes = {node.outputs[0].name: node for node in self.draft.graph}

    def reorder_readers(self, region: Region) -> None:
        for reader in (reader for readers in region.exits.values() for reader in readers):
            name = reader.node.input[1]
            self.constants[name] = self.constants[name][:, np.concatenate(region.groups)]
            self.nodes[reader.name].replace_input_with(1, self.draft.constant(name, self.constants[name]))

    def branch(self, region: Region, number: int) -> dict[str, ir.Value]:
        """One group's copy of each tensor."""
        channels, made = region.groups[number], dict[str, ir.Value]()
        for layer in region.layers:
            for proto in layer.nodes:
                node, stem = self.nodes[proto.output[0]], f"{proto.output[0]}_group{number}"
                inputs = [
                    made.get(name, value) for name, value in zip(proto.input, node.inputs, strict=False)
                ]
                for at, name in enumerate(proto.input):
                    if name in self.constants and self.constants[name].size > 1:
                        own = self.constants[name].take(channels, 0 if layer.op == "Conv" else -3)
                        inputs[at] = self.draft.constant(f"{stem}_constant", own)
                attributes = {key: attribute.value for key, attribute in node.attributes.items()}
                if layer.op == "Conv" and layer is not region.layers[0]:
                    attributes["group"] = len(channels)
                made[proto.output[0]] = self.draft.op(proto.op_type, inputs, stem, **attributes)
            self.extremes[str(made[layer.name].name)] = self.extremes[layer.name][:, channels]
        return made

    def join(self, region: Region, name: str, parts: list[ir.Value]) -> None:
        draft, order = self.draft, np.concatenate(region.groups)
        last = draft.node("Concat", parts, f"{name}_groups", axis=1)
        self.extremes[name if region.exits[name] else str(last.name)] = self.extremes[name][:, order]
        if not region.exits[name]:
            back = draft.constant(f"{name}_order", np.argsort(order))
            last = draft.node("Gather", [last.outputs[0], back], name, axis=1)
        draft.replace(self.nodes[name].outputs[0], last.outputs[0])
        last.name = name
