"""Which layers are to blame for a loss of accuracy, and what would help."""

import bisect
from collections.abc import Sequence

from pipeline.errors import quoted
from pipeline.output.manifest import Blame, Score
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, Ranges, span
from pipeline.quantize.score import Judge, enough, squared_error
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.simulate import simulation

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # of the worst layers, to try in int16
CUT_SHARE = 0.25  # of the error; where this much arises behind the last weights, a cut is advised
HYBRID_PICTURES = 16
HYBRID_ERROR = 0.7  # the share of the squared error that layers in int16 may leave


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


def int16_advice(
    network: Network, ranges: Ranges, blamed: Sequence[Blame], before: Score, judge: Judge
) -> tuple[tuple[str, ...], str] | None:
    """The fewest of the worst layers that are enough in int16, and the sentence that says so; None if no set is."""
    counts = [count for count in COUNTS if count < len(blamed)] + [len(blamed)]
    tried: dict[int, tuple[tuple[str, ...], Score]] = {}

    def is_enough(count: int) -> bool:
        layers = _with_readers(network, [item.tensor for item in blamed[:count]])
        (score,) = judge.scores(simulation(network, ranges, layers), most=HYBRID_PICTURES)
        tried[count] = layers, score
        # A few pictures can agree by luck, so the error must have fallen too.
        return enough(score) and squared_error(score) < HYBRID_ERROR * squared_error(before)

    at = bisect.bisect_left(counts, True, key=is_enough)
    if at == len(counts) or not tried[counts[at]][0]:
        return None
    layers, score = tried[counts[at]]
    result = (
        f"an agreement of {score.agreement:.1%}"
        if score.agreement is not None
        else f"an error of {max(score.errors.values()):.1%}"
    )
    return layers, (
        f"{len(layers)} of {len(network.layers)} layers in int16, which is slower, give {result} in the simulation; "
        "the manifest lists them as int16_layers, and `HYBRID=1 bash pegasus/convert.sh` converts them so."
    )


def _with_readers(network: Network, tensors: list[str]) -> tuple[str, ...]:
    """A tensor stays in 16 bits only if the layers that compute with it do; else a converter rounds it."""
    chosen = {network.producer[name] for name in tensors if name in network.producer}
    wide = set(tensors)
    for layer in network.layers:
        if wide.intersection(layer.inputs):
            chosen.add(layer)
            if network.passes_on(layer):
                wide.update(layer.outputs)
    return tuple(layer.name for layer in network.layers if layer in chosen)
