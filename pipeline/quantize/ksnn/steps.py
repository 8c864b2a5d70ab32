"""The steps to KSNN's variant, in order: make up a picture, add photos, refit for their ranges, and measure those."""

from collections.abc import Sequence

import numpy as np

from pipeline.portable.preprocessing import Preprocessing
from pipeline.progress import track
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.ksnn.costs import Costs, cheapest
from pipeline.quantize.ksnn.picture import made_up
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges, observe, observe_each, toolkit_ranges
from pipeline.quantize.parallel import spaced
from pipeline.quantize.sensitivity import affordable
from pipeline.quantize.tune.refit import refit
from pipeline.quantize.tune.steps import Rewritten, Tuned
from pipeline.quantize.variant import Variant

FITTED_ON = 24  # of the views; more would double a run's time
PHOTOS = 16  # among which the start is chosen, and those that go with the made-up picture
CONTRAST = 0.7  # of the start: a range is more easily widened than narrowed
STEPS, STEP_VALUES = 16, 800_000_000  # at most so many steps, with so many tensor values in all
STRIDES = (8, 1.5)  # of a pixel, in the first step and the last


def variant_for(
    rewritten: Rewritten, tuned: Tuned, pictures: Sequence[np.ndarray], preprocessing: Preprocessing
) -> Variant:
    """Returns a model, its calibration pictures, and the ranges that the toolkit finds for it on those."""
    network, quantization, canvas = tuned.network, tuned.ranges.quantization, Canvas(preprocessing)
    costs = Costs(network, rewritten.histograms.by_value, quantization, rewritten.headroom)
    # In 16 bits a wide range costs nothing, so photos do, and the weights fit any ranges.
    is_fine = quantization == "int16"
    offered = spaced(len(pictures), len(pictures) if is_fine else PHOTOS)
    seen = observe_each(network, (pictures[at] for at in track(offered, "Choosing photos for KSNN")))
    photos = np.array([costs.ends(min_max) for min_max in seen])

    start = canvas.pixels(pictures[offered[costs(photos).argmin()]])
    strides = np.geomspace(*STRIDES, 0 if is_fine else affordable(network, STEP_VALUES, STEPS))
    pixels, ends = made_up(network, costs, canvas, 128 + CONTRAST * (start - 128), strides)
    chosen = [canvas.frame_of(pictures[offered[at]]) for at in cheapest(costs, photos, ends)]

    def ranges_of(network: Network, pixels: np.ndarray) -> Ranges:
        inputs = [preprocessing.to_input(frame) for frame in (*canvas.frames(pixels), *chosen)]
        min_max = observe(network, inputs, pixel_input=preprocessing.apply == "graph")
        return toolkit_ranges(network, min_max, quantization)

    if not is_fine:
        views = rewritten.views.first(FITTED_ON)
        network, _ = refit(rewritten.teacher, ranges_of(network, pixels), views, rewritten.histograms)
        if not chosen:  # the new weights move the ranges a little
            pixels, _ = made_up(network, costs, canvas, pixels, strides[-len(strides) // 4 :] / 2)
    return Variant(network.model, ranges_of(network, pixels), (*canvas.frames(pixels), *chosen))
