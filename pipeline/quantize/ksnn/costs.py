"""What the ranges cost that the toolkit's min-max calibration finds, by the measure that tuning chose its own by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.graph.runtime import Tensors
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, span, toolkit_groups
from pipeline.quantize.tune.clipping import Term, terms_of, tuned_groups
from pipeline.quantize.tune.headroom import Headroom
from pipeline.targets.chips import Quantization

NUDGE = 0.03  # of an end of a range, over which the cost's slope is taken
FIXED_POINT_SPARE = 1.4  # a power of two lies about so far beyond the largest value


@dataclass(frozen=True)
class Shared:
    """Tensors that the toolkit gives one range."""

    names: tuple[str, ...]
    sources: tuple[str, ...]  # those that hold values of their own
    terms: list[Term]
    headroom: float  # by which values may exceed those seen


class Costs:
    """*Ends* are arrays of range x 2, with the least and the greatest value of each of `shared`."""

    def __init__(
        self, network: Network, histograms: Tensors, quantization: Quantization, headroom: Headroom
    ) -> None:
        self._quantization, terms = quantization, terms_of(network, histograms)
        tuned = {name: group for group in tuned_groups(network) for name in group}
        self.shared = []
        for group in toolkit_groups(network):
            # Behind a Conv that only copies, the toolkit rounds again what tuning had given one range.
            own = _among(terms, group) or _among(terms, tuned[group[0]])
            sources = tuple(name for name in group if _is_source(network, name))
            if own and sources:
                self.shared.append(Shared(group, sources, own, headroom.factor(group)))

    def ends(self, min_max: MinMax) -> np.ndarray:
        return np.array([span(one.names, min_max) for one in self.shared]).reshape(-1, 2)

    def by_range(self, ends: np.ndarray) -> np.ndarray:
        """For ends with any number of leading axes."""
        low, high = np.moveaxis(ends, -1, 0)
        if self._quantization != "uint8":
            high = np.maximum(high, -low)
            low = -high
        spare = 1 if self._quantization == "uint8" else FIXED_POINT_SPARE
        noise = (spare * (high - low) / 2.0 ** np.iinfo(self._quantization).bits) ** 2 / 12
        costs = np.zeros_like(noise)
        for at, one in enumerate(self.shared):
            for term in one.terms:
                clipped = term.clipping(low[..., at].ravel()) + term.clipping(
                    high[..., at].ravel() / one.headroom
                )
                costs[..., at] += term.sensitivity * noise[..., at] + clipped.reshape(costs.shape[:-1])
        return costs

    def __call__(self, ends: np.ndarray) -> np.ndarray:
        return self.by_range(ends).sum(axis=-1)

    def slopes(self, ends: np.ndarray) -> np.ndarray:
        """How fast the cost grows with each end."""
        moves = NUDGE * np.eye(2)[:, None] * ends
        wider, narrower = self.by_range(np.array([ends + moves, ends - moves]))
        return np.divide((wider - narrower).T, 2 * NUDGE * ends, out=np.zeros_like(ends), where=ends != 0)


def joined(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The ends that the pictures of both give together."""
    return np.stack([np.minimum(these, those)[..., 0], np.maximum(these, those)[..., 1]], axis=-1)


def cheapest(costs: Costs, candidates: np.ndarray, given: np.ndarray) -> list[int]:
    """Adds candidates to the given ends, the most helpful first, while any helps."""
    chosen, cost = list[int](), float(costs(given))
    while (trials := costs(joined(candidates, given))).min() < cost:
        chosen.append(int(trials.argmin()))
        given, cost = joined(candidates[chosen[-1]], given), float(trials.min())
    return chosen


def _among(terms: Mapping[str, Term], names: Sequence[str]) -> list[Term]:
    return [terms[name] for name in names if name in terms]


def _is_source(network: Network, name: str) -> bool:
    layer = network.producer.get(name)
    if layer and any(map(network.clamped, layer.inputs)):
        return True
    return not network.clamped(name) and not (layer and network.passes_on(layer))
