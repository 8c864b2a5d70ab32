"""Finds what must change if a tensor's channels come in a new order, so that no Gather has to restore the old one."""

from dataclasses import dataclass, field

from pipeline.quantize.network import SMOOTH, Layer, Network


@dataclass(frozen=True)
class Reordering:
    tensors: list[str]  # those that take the new order
    readers: list[Layer] = field(default_factory=list)  # dense Convs that read one of them
    gates: list[Layer] = field(default_factory=list)  # dense Convs that make one, in a squeeze-and-excitation


def is_dense(network: Network, layer: Layer) -> bool:
    return layer.op == "Conv" and network.weight(layer) is not None and layer.attribute("group", 1) == 1


def reordering(network: Network, name: str, inside: set[str]) -> Reordering | None:
    """None if some layer needs the old order. The layers named in `inside` don't count as readers."""
    found, channels = Reordering([name]), network.shapes[name][1]
    for tensor in found.tensors:
        shape = network.shapes[tensor]
        if tensor in network.outputs or len(shape) != len(network.shapes[name]) or shape[1] != channels:
            return None
        readers = [reader for reader in network.readers[tensor] if reader.name not in inside]
        found.readers.extend(reader for reader in readers if is_dense(network, reader))
        others = [reader for reader in readers if not is_dense(network, reader)]
        if tensor != name:
            if tensor in inside or not (producer := network.producer.get(tensor)):
                return None
            if is_dense(network, producer) and set(shape[2:]) == {1}:
                found.gates.append(producer)
            else:
                others.append(producer)
        for layer in others:
            if not _treats_channels_alike(network, layer):
                return None
            found.tensors.extend(
                one for one in dict.fromkeys((*layer.inputs, layer.name)) if one not in found.tensors
            )
    return found


def _treats_channels_alike(network: Network, layer: Layer) -> bool:
    if layer.op == "ReduceMean":
        return min(layer.attribute("axes", [0])) > 1
    pools = layer.op in ("AveragePool", "GlobalAveragePool")
    return pools or (layer.op in SMOOTH and None not in network.scalars(layer.operands))
