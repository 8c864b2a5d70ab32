"""Computes one model's blame and its tuned variants, unless the cache has them from an earlier run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.cache import Cache
from pipeline.output.manifest import Blame
from pipeline.portable.preprocessing import Preprocessing
from pipeline.quantize.blame import blame
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.hybrid import Layers, named_layers
from pipeline.quantize.ksnn.steps import variant_for
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax
from pipeline.quantize.parallel import spaced
from pipeline.quantize.sensitivity import ChannelStats, channel_stats
from pipeline.quantize.tune.steps import Rewritten, Tuned, refitted, rewritten
from pipeline.quantize.variant import Simulated, Variant
from pipeline.targets.chips import Chip
from pipeline.tasks.decoder import Decoder


@dataclass
class Tuner:
    plain: Simulated
    min_max: MinMax
    chip: Chip
    pictures: Sequence[np.ndarray]
    decoder: Decoder | None
    pixel_input: bool
    preprocessing: Preprocessing | None
    silu_to_relu: float
    cache: Cache  # It must depend on all of the other fields, but for the classes' names.

    def blame(self) -> tuple[Blame, ...]:
        return self.cache.get(tuple[Blame, ...], lambda: blame(self.plain.network, self._stats))

    def blame_tuned(self, tuned: Simulated, count: int) -> tuple[Blame, ...]:
        """Blames the layers of the variant that `with_ranges` gave, on so many of the pictures."""

        def compute() -> tuple[Blame, ...]:
            places = spaced(len(self.pictures), count)
            pictures = (
                self.pictures if len(places) == len(self.pictures) else [self.pictures[at] for at in places]
            )
            return blame(
                tuned.network, channel_stats(tuned.network, tuned.variant.ranges, pictures, self.decoder)
            )

        return self.cache.get(tuple[Blame, ...], compute, "tuned", count, tuned.variant.ranges.int16_layers)

    def with_ranges(self, int16_layers: Layers = ()) -> Variant:
        """Returns the variant for a converter that takes prep's ranges, with weights fitted for these layers."""
        return self._variant(lambda _: int16_layers, int16_layers)

    def with_named(self, names: Sequence[str]) -> Variant:
        """Does the same for the layers that a config names."""
        return self._variant(
            lambda network: named_layers(self.plain.variant.model, network, names), list(names)
        )

    def _variant(self, choose: Callable[[Network], Layers], key: object) -> Variant:
        def compute() -> Variant:
            start = self._rewritten
            layers = choose(start.teacher.network)
            tuned = refitted(start, layers) if layers else self._tuned
            return Variant(tuned.network.model, tuned.ranges, (), tuned.notes, start.is_approximate)

        return self.cache.get(
            Variant, compute, "with ranges", key, says="Reusing the tuning of an earlier run"
        )

    def without_ranges(self) -> Variant:
        """Returns the variant for a converter that finds its own ranges, with the pictures to give it."""
        preprocessing = self.preprocessing
        assert preprocessing
        return self.cache.get(
            Variant,
            lambda: variant_for(self._rewritten, self._tuned, self.pictures, preprocessing),
            "without",
        )

    @cached_property
    def _stats(self) -> ChannelStats:
        return channel_stats(self.plain.network, self.plain.variant.ranges, self.pictures, self.decoder)

    @cached_property
    def _tuned(self) -> Tuned:
        return refitted(self._rewritten)

    @cached_property
    def _rewritten(self) -> Rewritten:
        return rewritten(
            self.plain.network,
            self.min_max,
            self._stats,
            self.plain.variant.ranges.quantization,
            self.pictures,
            self.decoder,
            timing=self.chip.timing,
            pixel_input=self.pixel_input,
            input_range=Canvas(self.preprocessing).range if self.preprocessing else None,
            silu_to_relu=self.silu_to_relu,
        )
