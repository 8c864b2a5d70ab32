"""The steps of tuning, in order: merge, rotate, equalise, split, equalise again, choose ranges, put in Relus, refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from pipeline.graph.runtime import Tensors
from pipeline.quantize.exact import check_rewrite
from pipeline.quantize.hybrid import Layers, widened
from pipeline.quantize.network import Network
from pipeline.quantize.observe import PIXELS, MinMax, Range, Ranges, observe, toolkit_ranges
from pipeline.quantize.sensitivity import ChannelStats, affordable, channel_stats
from pipeline.quantize.tune.clipping import choose_ranges, histograms_needed
from pipeline.quantize.tune.equalise import equalise
from pipeline.quantize.tune.headroom import Headroom
from pipeline.quantize.tune.histograms import Histograms, measure_histograms
from pipeline.quantize.tune.rectify import Choices, rectify
from pipeline.quantize.tune.refit import refit
from pipeline.quantize.tune.rotate import rotate
from pipeline.quantize.tune.split import split
from pipeline.quantize.tune.teacher import Teacher, rescaled
from pipeline.quantize.views import Views
from pipeline.targets.absorb import absorb, with_factors_merged, with_own_parameters
from pipeline.targets.chips import Quantization
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.work import Timing
from pipeline.tasks.decoder import Decoder

MOST_VALUES = 20_000_000_000  # over all pictures; this bounds the time for a very large network
# Few pictures are filled up to so many with other views of them, or to so many tensor values. More gain nothing.
VIEWS, VIEW_VALUES = 64, 2_400_000_000


@dataclass(frozen=True)
class Rewritten:
    """A network after all steps but the refit, which can follow for any ranges."""

    teacher: Teacher
    ranges: Ranges
    min_max: MinMax  # of those tensors whose values the steps left alone or only scaled
    views: Views
    histograms: Histograms
    headroom: Headroom
    notes: tuple[str, ...]
    is_approximate: bool  # it gave up accuracy for speed, as the config asked
    pictures: int  # that the views are of


@dataclass(frozen=True)
class Tuned:
    network: Network
    ranges: Ranges
    notes: tuple[str, ...]


def rewritten(
    network: Network,
    min_max: MinMax,
    stats: ChannelStats,
    quantization: Quantization,
    pictures: Sequence[np.ndarray],
    decoder: Decoder | None,
    *,
    timing: Timing | None,
    pixel_input: bool,
    input_range: Range | None = None,
    silu_to_relu: float = 0,
) -> Rewritten:
    """`min_max` and `stats` are those of `network`. None of the three is changed.

    `input_range` holds every value that a picture can give.
    """
    notes = []

    def verify(old: onnx.ModelProto, new: onnx.ModelProto, done: str) -> None:
        notes.append(check_rewrite(old, new, pictures, done, "Set target.tune = false to go on", by="tuning"))

    def measured(network: Network) -> tuple[MinMax, ChannelStats]:
        found = observe(network, pictures, pixel_input=pixel_input)
        return found, channel_stats(network, toolkit_ranges(network, found, quantization), pictures, decoder)

    original, merged = network, with_factors_merged(network.model)
    network = Network(with_own_parameters(merged))
    if merged is not original.model:
        verify(
            original.model, merged, f"merged {len(original.layers) - len(network.layers)} layers into Convs"
        )
        min_max, stats = measured(network)

    if (rotated := rotate(network, stats.own)).model is not network.model:
        done = f"rotated the channels around {rotated.norms} layer norms"
        verify(
            merged,
            merged := absorb(rotated.model),
            done + f", which adds {rotated.convs} Convs" * bool(rotated.convs),
        )
        min_max, stats = measured(network := Network(merged))

    min_max, exact = dict(min_max), ChannelStats(stats.own, dict(stats.sensitivity), dict(stats.power))
    if count := equalise(network, min_max, exact, quantization)[0]:
        network.save_constants()
        verify(merged, network.model, f"equalised the channels of {count} layers")

    model, min_max, groups = split(network, min_max, exact, quantization, timing)
    if groups:
        before, network = network, Network(model)
        added = len(network.layers) - len(before.layers)
        done = f"split {', '.join(groups)} channel groups, which adds {added} layers to {len(before.layers)}"
        if (model := absorb(model)) is not network.model:  # The toolkit would merge a new Conv with another.
            min_max = observe(network := Network(model), pictures, pixel_input=pixel_input)
        verify(before.model, model, done)

    bends: Tensors = {}
    headroom = Headroom(network, decoder, pictures[0])
    if stats.bend:  # only now, since splitting mends the worst layers at no cost in accuracy
        stats = channel_stats(network, toolkit_ranges(network, min_max, quantization), pictures, decoder)
        model, bends = network.model, equalise(network, min_max, stats, quantization, headroom.unscaled)[1]
        network.save_constants()
    originals = {
        name: rescaled(network, network.producer[name], 1 / factors, 0 * factors, factors)
        for name, factors in bends.items()
    }
    if bends:
        done = f"equalised across {len(bends)} gated activations, which the refit makes up for"
        verify(model, Teacher(network, originals).model(), f"{done}; with each put right")

    count = max(affordable(network, MOST_VALUES, len(pictures)), affordable(network, VIEW_VALUES, VIEWS))
    views = Views(pictures, count)
    histograms = measure_histograms(network, decoder, views, histograms_needed(network))
    tensors = choose_ranges(
        network, min_max, histograms.by_value, quantization, PIXELS if pixel_input else input_range, headroom
    )
    teacher, ranges, replaced = Teacher(network, originals), Ranges(quantization, tensors), 0
    if silu_to_relu and timing:
        stats = channel_stats(network, ranges, pictures, decoder)
        choices = Choices(teacher, ranges, stats, views, bends, timing)
        # The share is of the untuned model's time, so the Relus also make up for the layers that were added.
        allowed = (1 - silu_to_relu) * estimate(original.model, timing).cost
        found = rectify(teacher, ranges, histograms, choices, allowed, bends)
        teacher, ranges, histograms, replaced = (
            found.teacher,
            found.ranges,
            found.histograms,
            len(found.counts),
        )
        min_max = {
            name: ends for name, ends in min_max.items() if ranges.tensors.get(name) == tensors.get(name)
        }
        silus = sum(layer.op == "Swish" for layer in network.layers)
        done = (
            f"put {sum(found.counts)} Relus in the place of {replaced} of {silus} SiLUs, which is not exact"
        )
        verify(Teacher(network, originals).model(), teacher.model(), f"{done}; with each put back")

    return Rewritten(
        teacher, ranges, min_max, views, histograms, headroom, tuple(notes), bool(replaced), len(pictures)
    )


def refitted(start: Rewritten, int16_layers: Layers = ()) -> Tuned:
    ranges = widened(start.teacher.network, start.ranges, start.min_max, int16_layers)
    network, ranges = refit(start.teacher, ranges, start.views, start.histograms)
    inside = {
        name: ranges.tensors[like] for layer in network.layers for name, like in layer.stored_inside.items()
    }
    ranges = replace(ranges, tensors=ranges.tensors | inside)
    fitted_on = f"{min(len(start.views), start.pictures)} pictures"
    if len(start.views) > start.pictures:
        fitted_on += f" and {len(start.views) - start.pictures} more views of them"
    note = f"chose every range, and refitted {len(ranges.weights)} layers' weights on {fitted_on}"
    return Tuned(network, ranges, (*start.notes, note))
