"""The steps of tuning, in order: merge, equalise and split, which are exact; then choose ranges and refit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.quantize.exact import check_rewrite
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, Ranges, observe, toolkit_ranges
from pipeline.quantize.parallel import spaced
from pipeline.quantize.sensitivity import ChannelStats, affordable, channel_stats
from pipeline.quantize.tune.clipping import choose_ranges, histograms_needed
from pipeline.quantize.tune.equalise import equalise
from pipeline.quantize.tune.histograms import measure_histograms
from pipeline.quantize.tune.rectify import rectify
from pipeline.quantize.tune.refit import bytes_per_picture, refit
from pipeline.quantize.tune.split import split
from pipeline.targets.absorb import with_factors_merged, with_own_parameters
from pipeline.targets.boards import Quantization
from pipeline.tasks.decoder import Decoder

# Weights are fitted on at most so many pictures, with so many tensor values in all, in so much memory.
FITTING_PICTURES = 64
FITTING_VALUES = 600_000_000
FITTING_BYTES = 1_500_000_000


@dataclass(frozen=True)
class Tuned:
    network: Network
    ranges: Ranges
    notes: tuple[str, ...]
    is_approximate: bool = False  # it gave up accuracy for speed, as the config asked


def tuned_from(
    network: Network,
    min_max: MinMax,
    stats: ChannelStats,
    quantization: Quantization,
    pictures: Sequence[np.ndarray],
    decoder: Decoder | None,
    *,
    pixel_input: bool,
    silu_to_relu: float = 0,
) -> Tuned:
    """`min_max` and `stats` are those of `network`. None of the three is changed."""
    notes = []

    def verify(old: onnx.ModelProto, new: onnx.ModelProto, done: str) -> None:
        notes.append(check_rewrite(old, new, pictures, done, "Set target.tune = false to go on", by="tuning"))

    original, merged = network, with_factors_merged(network.model)
    network = Network(with_own_parameters(merged))
    if merged is not original.model:
        verify(
            original.model, merged, f"merged {len(original.layers) - len(network.layers)} layers into Convs"
        )
        min_max = observe(network, pictures, pixel_input=pixel_input)
        stats = channel_stats(network, toolkit_ranges(network, min_max, quantization), pictures, decoder)

    min_max, stats = dict(min_max), ChannelStats(stats.own, dict(stats.sensitivity), dict(stats.power))
    if count := equalise(network, min_max, stats):
        network.save_constants()
        verify(merged, network.model, f"equalised the channels of {count} layers")

    model, min_max, groups = split(network, min_max, stats, quantization)
    if groups:
        before, network = network, Network(model)
        added = len(network.layers) - len(before.layers)
        done = f"split {', '.join(groups)} channel groups, which adds {added} layers to {len(before.layers)}"
        verify(before.model, model, done)

    count = affordable(network, FITTING_VALUES, FITTING_PICTURES)
    count = min(count, max(2, FITTING_BYTES // bytes_per_picture(network)))
    chosen = spaced(len(pictures), count)
    histograms = measure_histograms(network, decoder, pictures, chosen, histograms_needed(network))
    ranges = Ranges(
        quantization,
        choose_ranges(network, min_max, histograms.by_value, quantization, pixel_input=pixel_input),
    )
    originals: dict[str, onnx.ModelProto] = {}
    if silu_to_relu:
        stats, silus = (
            channel_stats(network, ranges, pictures, decoder),
            sum(layer.op == "Swish" for layer in network.layers),
        )
        found = rectify(network, ranges, stats, [pictures[at] for at in chosen], silu_to_relu)
        network, ranges, originals = found.network, found.ranges, found.originals
        notes.append(f"put a Relu in the place of {len(originals)} of {silus} SiLUs, which is not exact")
    refit(network, ranges, pictures, chosen, histograms, originals)
    network.save_constants()
    notes.append(
        f"chose every range, and refitted {len(ranges.weights)} layers' weights on {len(chosen)} pictures"
    )
    return Tuned(network, ranges, tuple(notes), is_approximate=bool(originals))
