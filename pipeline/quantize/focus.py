"""Where errors do harm: at which values of each tensor, and at which places in each picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.progress import track
from pipeline.quantize.network import Network
from pipeline.quantize.parallel import each
from pipeline.quantize.trace import Tracer, add_to, affordable, by_channel
from pipeline.runtime import Tensors
from pipeline.tasks import Reader

# A histogram's bin is the leading bits of a float32, so it needs no range, and is 3% to 6% wide.
_SHIFT = 19
BINS = ((np.arange(1 << 32 - _SHIFT, dtype=np.uint32) << _SHIFT) | (1 << _SHIFT - 1)).view(np.float32)
BUDGET = 300_000_000  # tensor values, over all pictures
COUNTED = 1 << 16  # of one picture's values in one tensor
FLOOR = 0.1  # every value counts for this share of its channel's mean too, since other pictures will differ


@dataclass(frozen=True)
class Focus:
    histograms: Tensors = field(default_factory=dict)  # by tensor: the harm in each of BINS
    channels: Tensors = field(default_factory=dict)  # by layer with weights: the harm in each channel
    places: dict[int, Tensors] = field(default_factory=dict)  # by picture and such layer: at each place


def focus(
    network: Network,
    reader: Reader | None,
    pictures: Sequence[np.ndarray],
    among: Sequence[int],
    counted: dict[str, str],
) -> Focus:
    """`counted` maps each tensor that gets a histogram to the one whose values go into it."""
    tracer = Tracer(network, reader)
    weighted = {layer.name for layer in network.layers if network.weight(layer) is not None}

    def measure(at: int) -> Focus:
        values, gradients = tracer(pictures[at], at)
        found = Focus(places={at: {}})
        for name, gradient in gradients:
            rows = by_channel(gradient)
            if name in weighted:
                found.channels[name] = np.vecdot(rows, rows).sum(axis=0)
                found.places[at][name] = np.einsum("cp,cp->p", rows[0], rows[0])
            if name in counted:
                step = min(rows.size // COUNTED | 1, rows.shape[2])
                bins = by_channel(values[counted[name]]).view(np.uint32)[..., at % step :: step] >> _SHIFT
                weights = np.square(rows[..., at % step :: step])
                weights += FLOOR * weights.mean(axis=2, keepdims=True)
                found.histograms[name] = np.bincount(bins.ravel(), weights.ravel(), len(BINS)) * step
        return found

    total = Focus()
    for found in each(measure, track(affordable(network, among, BUDGET), "Weighing errors")):
        add_to(total.histograms, found.histograms)
        add_to(total.channels, found.channels)
        total.places.update(found.places)
    return total
