"""The steps of tuning, in order: exact rewrites, ranges, weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.errors import CheckFailed
from pipeline.quantize.absorb import absorb, with_own_parameters
from pipeline.quantize.clipping import choose_ranges, histograms_needed
from pipeline.quantize.equalise import equalise
from pipeline.quantize.focus import focus
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Extremes, Ranges, observe, toolkit_ranges
from pipeline.quantize.refit import bytes_per_picture, refit
from pipeline.quantize.split import split
from pipeline.quantize.survey import Survey, survey
from pipeline.quantize.trace import affordable, spaced
from pipeline.targets.boards import Quantization
from pipeline.tasks.decoder import Decoder
from pipeline.verify.claims import Same
from pipeline.verify.same import check_same

# Weights are fitted on at most so many pictures, with so many tensor values in all, in so much memory.
FITTING_PICTURES = 64
FITTING_VALUES = 600_000_000
FITTING_BYTES = 1_500_000_000


@dataclass(frozen=True)
class Tuned:
    network: Network
    ranges: Ranges
    notes: tuple[str, ...]


def tuned_from(
    network: Network,
    extremes: Extremes,
    found: Survey,
    quantization: Quantization,
    pictures: Sequence[np.ndarray],
    decoder: Decoder | None,
    *,
    pixel_input: bool,
) -> Tuned:
    """`extremes` and `found` are those of `network`. None of the three is changed."""
    samples = [{network.input: pictures[at]} for at in spaced(range(len(pictures)), 2)]
    notes = []

    def verify(old: onnx.ModelProto, new: onnx.ModelProto, done: str) -> None:
        try:
            (check,) = check_same(old, new, Same(), samples)
        except CheckFailed as error:
            raise CheckFailed(f"tuning {done}, and then {error} Set target.tune = false to go on") from None
        notes.append(f"{done}; the float outputs differ by {check.difference:.1g}")

    original, merged = network, absorb(network.model, factors=True)
    network = Network(with_own_parameters(merged))
    if merged is not original.model:
        verify(
            original.model, merged, f"merged {len(original.layers) - len(network.layers)} layers into Convs"
        )
        extremes = observe(network, pictures, pixel_input=pixel_input)
        found = survey(network, toolkit_ranges(network, extremes), quantization, pictures, decoder)

    extremes, found = dict(extremes), Survey(found.own, dict(found.harm), dict(found.power))
    if count := equalise(network, extremes, found):
        network.save_constants()
        verify(merged, network.model, f"equalised the channels of {count} layers")

    model, extremes, groups = split(network, extremes, found, quantization)
    if groups:
        before, network = network, Network(model)
        added = len(network.layers) - len(before.layers)
        done = f"split {', '.join(groups)} channel groups, which adds {added} layers to {len(before.layers)}"
        verify(before.model, model, f"{done} and no multiply-adds")

    count = affordable(network, FITTING_VALUES, FITTING_PICTURES)
    count = min(count, max(2, FITTING_BYTES // bytes_per_picture(network)))
    chosen = spaced(range(len(pictures)), count)
    weighed = focus(network, decoder, pictures, chosen, histograms_needed(network))
    ranges = Ranges(
        choose_ranges(network, extremes, weighed.histograms, quantization, pixel_input=pixel_input)
    )
    refit(network, ranges, quantization, pictures, chosen, weighed)
    network.save_constants()
    notes.append(
        f"chose every range, and refitted {len(ranges.weights)} layers' weights on {len(chosen)} pictures"
    )
    return Tuned(network, ranges, tuple(notes))
