"""Says which layers are to blame for a loss of accuracy, and whether a cut would help."""

from collections.abc import Sequence

from pipeline.errors import quoted
from pipeline.output.manifest import Blame
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, Ranges, span
from pipeline.quantize.sensitivity import ChannelStats

CUT_SHARE = 0.25  # of the error; where this much arises behind the last weights, a cut is advised


def blame(network: Network, stats: ChannelStats) -> tuple[Blame, ...]:
    """Every layer that adds an error, worst first."""
    whole = sum(stats.own.values())
    return tuple(
        Blame(name, network.producer[name].op if name in network.producer else "input", float(cost / whole))
        for name, cost in sorted(stats.own.items(), key=lambda item: -item[1])
        if cost > 0
    )


def cut_advice(network: Network, min_max: MinMax, ranges: Ranges, blamed: Sequence[Blame]) -> list[str]:
    """Where much of the error arises behind the last weights, or in sharing a range with what lies there."""
    in_front = network.view.upstream(layer.inputs[0] for layer in network.weighted)
    behind = {name for name, layer in network.producer.items() if layer.nodes[-1] not in in_front}

    def spared(name: str) -> bool:
        if network.weight(network.producer[name]) is None:
            return True
        (low, high), (least, most) = ranges.tensors.get(name, (0, 0)), span((name,), min_max)
        return high - low > 4 * (most - least)

    found = [
        item for item in blamed if item.tensor in behind and item.tensor in min_max and spared(item.tensor)
    ]
    if (share := sum(item.share for item in found)) < CUT_SHARE:
        return []
    last = found[0].tensor
    while network.weight(layer := network.producer[last]) is None and behind.intersection(layer.inputs[:1]):
        last = layer.inputs[0]
    return [
        f"{share:.0%} of the error arises behind the last weights, most of it in {quoted(found[0].tensor)}; "
        f'cut in front of that, and the host computes the rest in float. If outputs.cut = "auto" does not, '
        f"list the tensors there, such as {quoted(last)}."
    ]
