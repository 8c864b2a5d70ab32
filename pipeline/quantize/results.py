"""Judges the results that no task speaks for: each output of the original model, and each of its channels.

An error for a whole output is led by its loudest channels, so a score beside four coordinates can be all zero
while the output is off by 1%.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from pipeline.errors import listed, quoted
from pipeline.graph.groups import Joins
from pipeline.graph.layout import Layouts
from pipeline.graph.nodes import reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import View
from pipeline.output.manifest import MOST_ERROR
from pipeline.tasks.decoder import Decoder

# Behind these, a small error changes which rows there are, and values can no longer be compared place by place.
_CHOOSING = ops_with(Trait.SIZED_BY_RESULT) | {"ArgMax", "ArgMin", "TopK"}
_MOST_CHANNELS = 256  # a wider output holds features, of which no single one matters
_MOST_ENTRIES = 16  # likewise, for an output that is a vector
_LOST_VARIATION = 0.5  # the error of a lost channel, as a share of its standard deviation
_LEAST_SCORE = 0.1  # a probability that never gets this high shows nothing that could be lost
_NAMED = 5


@dataclass(frozen=True)
class ChannelSums:
    """Over the values of each channel of one result."""

    sums: np.ndarray  # rows: the count, the float values, their squares, and the squared errors
    peaks: np.ndarray

    def __add__(self, other: "ChannelSums") -> "ChannelSums":
        return ChannelSums(self.sums + other.sums, np.maximum(self.peaks, other.peaks))

    @property
    def error(self) -> float:
        """Of the whole result: the error's RMS as a share of the values'."""
        _, _, squares, errors = self.sums.sum(axis=1)
        return float(np.sqrt(errors / (squares or 1)))


class Results:
    """`sample` holds the float model's outputs for one picture."""

    def __init__(
        self, model: onnx.ModelProto, tail: onnx.ModelProto | None, decoder: Decoder | None, sample: Tensors
    ) -> None:
        self._tail, self._has_task = Session(tail) if tail else None, decoder is not None
        final = self._tail(sample) if self._tail else sample
        views = [View(part) for part in (model, tail) if part]
        names = decoder.unread(final) if decoder else list(final)
        if tail:
            names = _before_choices(views[1], names, has_task=decoder is not None)
        values, layouts = sample | final, Layouts(model)
        chosen = {name for view in views for name in _behind_choices(view, names)}
        self._axes = {
            name: None
            if name in chosen
            else _channel_axis(values[name].shape, layouts.of_output(name).layout)
            for name in names
            if isinstance(values[name], np.ndarray)
        }
        self._scores = {name for name in names if any(Joins(view).squashed(name) for view in views)}

    def of(self, outputs: Tensors) -> Tensors:
        """The tensors to judge, from the model's outputs."""
        values = outputs | self._tail(outputs) if self._tail and self._axes else outputs
        return {name: values[name] for name in self._axes}

    def sums(self, wanted: Tensors, got: Tensors) -> dict[str, ChannelSums]:
        """Both come from `of`."""
        found = {}
        for name, axis in self._axes.items():
            values, errors = (_by_channel(x, axis) for x in (wanted[name], missed(wanted[name], got[name])))
            sums = [
                np.full(len(values), values.shape[1]),
                *(x.sum(axis=1, dtype=np.float64) for x in (values, np.square(values), np.square(errors))),
            ]
            found[name] = ChannelSums(np.array(sums), np.abs(values).max(axis=1, initial=0))
        return found

    def lost(self, totals: dict[str, ChannelSums]) -> Iterator[str]:
        """A finding for each result that is far off, or that has such channels."""
        for name, total in sorted(totals.items(), key=lambda item: -item[1].error):
            if self._has_task and name in self._scores and total.peaks.max(initial=0) <= _LEAST_SCORE:
                continue  # The task judges the scores that it reads, and this one shows no object.
            if total.error > MOST_ERROR:
                yield f"output {quoted(name)} is off by {total.error:.0%} of its size"
                continue
            mean, square, error = total.sums[1:] / np.maximum(total.sums[0], 1)
            is_lost = (error > MOST_ERROR**2 * square) & (error > _LOST_VARIATION**2 * (square - mean**2))
            is_lost &= total.peaks > (_LEAST_SCORE if name in self._scores else 0)
            if len(channels := np.flatnonzero(is_lost)):
                worst = np.sqrt(error[channels] / square[channels]).max()
                more = [f"{len(channels) - _NAMED} more"] if len(channels) > _NAMED else []
                which = listed([*map(str, channels[:_NAMED]), *more])
                yield (
                    f"in output {quoted(name)}, channel{'s' if len(channels) > 1 else ''} {which} (on axis "
                    f"{self._axes[name]}) {'are' if len(channels) > 1 else 'is'} off by up to {worst:.0%}"
                )


def missed(wanted: np.ndarray, got: np.ndarray) -> np.ndarray:
    """The error. An output of another length, as after NMS, or one that is not finite, counts as all wrong."""
    comparable = got.shape == wanted.shape and np.isfinite(got).all()
    return np.subtract(got, wanted, dtype=np.float32) if comparable else wanted.astype(np.float32)


def _behind_choices(view: View, names: list[str]) -> list[str]:
    chosen = view.downstream(node for node in view.nodes if node.op_type in _CHOOSING and view.is_live(node))
    return [name for name in names if view.producer(name) in chosen]


def _before_choices(tail: View, names: list[str], *, has_task: bool) -> list[str]:
    """For a result that lies behind a choice, the tail's inputs stand in, unless a task judges those."""
    behind = _behind_choices(tail, names)
    sources = set() if has_task else {name for node in tail.upstream(behind) for name in reads(node)}
    stand_ins = [name for name in tail.inputs if name in sources]
    return list(dict.fromkeys([*(name for name in names if name not in behind), *stand_ins]))


def _channel_axis(shape: tuple[int, ...], layout: str | None) -> int | None:
    """Where no layer shows it, it is the shorter of the two usual axes. None: judge the result as a whole."""
    if len(shape) < 2:
        return None
    last = len(shape) - 1
    is_last = layout == "nhwc" if layout else shape[1] == 1 or 1 < shape[last] < shape[1] or len(shape) > 4
    axis = last if is_last else 1
    is_vector = np.prod(shape) == shape[axis]
    return axis if 0 < shape[axis] <= (_MOST_ENTRIES if is_vector else _MOST_CHANNELS) else None


def _by_channel(values: np.ndarray, axis: int | None) -> np.ndarray:
    rows = values[None] if axis is None else np.moveaxis(values, axis, 0)
    return rows.reshape(len(rows), -1).astype(np.float32, copy=False)
