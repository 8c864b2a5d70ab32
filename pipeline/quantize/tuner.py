"""Gives the tuned variants of one model, from the cache where an earlier run has computed them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.portable.preprocessing import Preprocessing
from pipeline.progress import announce
from pipeline.quantize import cache
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.ksnn.steps import variant_for
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.steps import Tuned, tuned_from
from pipeline.quantize.variant import Variant
from pipeline.targets.boards import Quantization
from pipeline.tasks.decoder import Decoder


@dataclass
class Tuner:
    """A new field must go into `_inputs`, unless it follows from the others as `min_max` and `stats` do."""

    network: Network
    min_max: MinMax
    stats: ChannelStats
    quantization: Quantization
    pictures: Sequence[np.ndarray]
    decoder: Decoder | None
    pixel_input: bool
    preprocessing: Preprocessing | None
    silu_to_relu: float

    def with_ranges(self) -> Variant:
        """Returns the variant for a converter that takes prep's ranges."""

        def compute() -> Variant:
            tuned = self._tuned
            return Variant(tuned.network.model, tuned.ranges, (), tuned.notes, tuned.is_approximate)

        return self._cached("with ranges", compute)

    def without_ranges(self) -> Variant:
        """Returns the variant for a converter that finds its own ranges, with the pictures to give it."""
        preprocessing = self.preprocessing
        assert preprocessing
        return self._cached("without ranges", lambda: variant_for(self._tuned, self.pictures, preprocessing))

    def _cached(self, kind: str, compute: Callable[[], Variant]) -> Variant:
        if not (folder := cache.place()):
            return compute()
        key = hashlib.sha256(f"{self._key} {kind}".encode()).hexdigest()
        if variant := cache.load(folder, key):
            announce("Reusing the tuning of an earlier run")
            return variant
        cache.store(folder, key, variant := compute())
        return variant

    @cached_property
    def _tuned(self) -> Tuned:
        return tuned_from(
            self.network,
            self.min_max,
            self.stats,
            self.quantization,
            self.pictures,
            self.decoder,
            pixel_input=self.pixel_input,
            input_range=Canvas(self.preprocessing).range if self.preprocessing else None,
            silu_to_relu=self.silu_to_relu,
        )

    @cached_property
    def _key(self) -> str:
        return cache.key_of(self._inputs())

    def _inputs(self) -> Iterator[bytes]:
        """Yields all that tuning reads. The classes' names are not among it."""
        decoder = self.decoder
        task = decoder and (
            decoder.task.name,
            decoder.form,
            decoder.network,
            decoder.least_score,
            decoder.iou,
        )
        yield repr(
            (self.quantization, self.pixel_input, self.preprocessing, self.silu_to_relu, task)
        ).encode()
        yield self.network.model.SerializeToString()
        yield decoder.tail.SerializeToString() if decoder and decoder.tail else b""
        yield from (picture.tobytes() for picture in self.pictures)
