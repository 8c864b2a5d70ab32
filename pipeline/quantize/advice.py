"""What would help a model that loses accuracy."""

import bisect
from collections.abc import Callable, Sequence

from pipeline.errors import quoted
from pipeline.output.accuracy import Blame, Score
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Extremes, Ranges, span
from pipeline.quantize.score import enough, squared_error

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # of the worst layers, to try in int16
CUT_SHARE = 0.25


def cut_advice(network: Network, extremes: Extremes, ranges: Ranges, blamed: Sequence[Blame]) -> list[str]:
    """Where much of the error arises behind the last weights, or in sharing a range with what lies there."""
    behind: set[str] = set()  # no weights come after these
    for layer in reversed(network.layers):
        readers = [reader for name in layer.outputs for reader in network.readers[name]]
        if all(reader.name in behind and network.weight(reader) is None for reader in readers):
            behind.update(layer.outputs)

    def spared(name: str) -> bool:
        if network.weight(network.producer[name]) is None:
            return True
        (low, high), (least, most) = ranges.tensors.get(name, (0, 0)), span((name,), extremes)
        return high - low > 4 * (most - least)

    found = [
        item for item in blamed if item.tensor in behind and item.tensor in extremes and spared(item.tensor)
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


def int16_layers(
    network: Network, blamed: Sequence[Blame], before: Score, score: Callable[[Sequence[str]], Score]
) -> tuple[tuple[str, ...], Score] | None:
    """The fewest of the worst layers that are enough in int16, by simulation; None if no such set is."""
    counts = [count for count in COUNTS if count < len(blamed)] + [len(blamed)]
    tried: dict[int, tuple[tuple[str, ...], Score]] = {}

    def is_enough(count: int) -> bool:
        layers = _with_readers(network, [item.tensor for item in blamed[:count]])
        tried[count] = layers, score(layers)
        # A few pictures can agree by luck, so the error must have fallen too.
        return enough(tried[count][1]) and squared_error(tried[count][1]) < 0.7 * squared_error(before)

    at = bisect.bisect_left(counts, True, key=is_enough)
    return tried[counts[at]] if at < len(counts) and tried[counts[at]][0] else None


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


def hybrid_advice(layers: Sequence[str], score: Score, total: int) -> str:
    result = (
        f"an agreement of {score.agreement:.1%}"
        if score.agreement is not None
        else f"an error of {max(score.errors.values()):.1%}"
    )
    return (
        f"{len(layers)} of {total} layers in int16, which is slower, give {result} in the simulation; "
        "the manifest lists them as int16_layers, and `HYBRID=1 bash pegasus/convert.sh` converts them so."
    )
