"""The steps of quantizing, in order: simulate, blame, tune, choose layers for int16, advise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx

from pipeline.cache import NO_CACHE, Cache
from pipeline.output.losses import Standing, standing
from pipeline.output.manifest import Accuracy, Score
from pipeline.portable.preprocessing import Preprocessing
from pipeline.quantize.blame import cut_advice
from pipeline.quantize.exact import check_rewrite
from pipeline.quantize.gradients.backward import guessed_gradients
from pipeline.quantize.hybrid import KEY, is_restored, named_layers
from pipeline.quantize.memory import budgeted
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, Ranges, observe, toolkit_ranges
from pipeline.quantize.score import VIEWS, Judge, enough, is_better, is_unclear, loses
from pipeline.quantize.sensitivity import differentiable
from pipeline.quantize.tuner import Tuner
from pipeline.quantize.variant import Simulated, Variant
from pipeline.quantize.ways_out import Search
from pipeline.targets.absorb import absorb
from pipeline.targets.chips import Chip, Quantization
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import Decoder

TUNED_LOSS = 0.1  # a tuned model that loses less is not worth the search for slow int16 layers
BLAME_PICTURES = 4  # for the tuned model's blame, where it is only shown and no search depends on it


@dataclass(frozen=True)
class Quantized:
    """The scored variants. `delivered` is the tuned one if `accuracy` has a score for that, and else the plain one."""

    delivered: Simulated
    accuracy: Accuracy
    judge: Judge  # whose figures `accuracy` holds
    cache: Cache  # for further results that depend on the model and the pictures
    # For a converter that takes no ranges, unless the plain model does as well.
    without_ranges: Simulated | None = None
    warnings: tuple[str, ...] = ()

    @property
    def sim(self) -> onnx.ModelProto:
        return self.delivered.sim

    @property
    def tuned(self) -> onnx.ModelProto | None:
        return self.delivered.variant.model if self.accuracy.tuned else None

    @property
    def ranges(self) -> Ranges | None:
        """Returns the ranges for ranges.json. The toolkit finds a plain model's ranges itself."""
        return self.delivered.variant.ranges if self.accuracy.tuned else None

    def reporting(self, **findings: Any) -> "Quantized":
        return replace(self, accuracy=replace(self.accuracy, **findings))


def quantize(
    model: onnx.ModelProto,
    *,
    chip: Chip,
    quantization: Quantization,
    calibration: Sequence[np.ndarray],
    unseen: Sequence[np.ndarray],
    decoder: Decoder | None,
    tune: bool | Literal["auto"],
    pixel_input: bool,
    int16_layers: Literal["auto"] | Sequence[str] = (),
    takes_int16_layers: bool = True,
    without_ranges: bool = False,
    tail: onnx.ModelProto | None = None,
    names: Sequence[str] = (),
    silu_to_relu: float = 0,
    preprocessing: Preprocessing | None = None,
    cache: Cache = NO_CACHE,
) -> Quantized:
    """Computes and scores the variants of a model, and writes nothing into the output folder.

    `pixel_input` says that the input holds bytes, 0 to 255. `takes_int16_layers` says that a route can put single
    layers in 16 bits, and `without_ranges` that one needs a variant of its own, which takes `preprocessing`. `names`
    are those of the calibration pictures and then of the unseen ones. The `cache` must depend on both sets already.
    """
    network, task = Network(absorb(model)), decoder.task if decoder else None
    form = decoder and (decoder.task.name, decoder.form, decoder.network, decoder.least_score, decoder.iou)
    named = named_layers(model, network, int16_layers) if int16_layers != "auto" else ()
    asked = chip, quantization, preprocessing, pixel_input, silu_to_relu, named
    cache = cache.of([model, tail, decoder and decoder.tail, form, asked])
    # The classes' names change no score, unless they are characters. A user's scorer may read anything.
    scoring = cache.of([decoder.names]) if decoder and decoder.task.reads_characters else cache
    scoring = scoring if task is None or task in TASKS.values() else NO_CACHE

    def measure() -> MinMax:
        found = observe(network, calibration, pixel_input=pixel_input, unseen=unseen, names=names)
        if network.model is not model:
            done, way_out = "merged layers into Convs as the toolkit does", "This is a fault in prep"
            check_rewrite(model, network.model, calibration, done, way_out, by="the simulation")
        return found

    with budgeted(network):
        min_max = cache.get(MinMax, measure)
        judge = Judge(model, unseen, decoder, tail, scoring)
        ranges = replace(toolkit_ranges(network, min_max, quantization), int16_layers=named)
        untuned = Simulated.of(Variant(model, ranges), network)
        (plain,) = judge.scores(untuned.sim)
        steadier = task.steadier[0] if task and task.steadier else None
        accuracy = Accuracy(task.metric if task else None, len(unseen), plain, steadier_metric=steadier)
        result = _stating_int16(Quantized(untuned, accuracy, judge, cache))

        def search(result: Quantized, tuner: Tuner | None) -> Search:
            may = chip, takes_int16_layers and not int16_layers, bool(silu_to_relu)
            refit = (
                (lambda layers: Simulated.of(tuner.with_ranges(layers))) if tuner and result.tuned else None
            )
            return Search(untuned, result.delivered, min_max, result.accuracy, result.judge, *may, refit)

        if not network.fixed:
            why = 'Some shapes depend on values, so no layer was blamed or tuned; set outputs.cut = "auto".'
            return (
                _advised(result, search(result, None), [why])
                if _needs_advice(accuracy)
                else result.reporting(advice=(why,))
            )

        decoder = differentiable(decoder, model, calibration[0])
        tuner = Tuner(
            untuned, min_max, chip, calibration, decoder, pixel_input, preprocessing, silu_to_relu, cache
        )
        tails = [Network(decoder.tail)] if decoder and decoder.tail else []
        result = replace(result, warnings=(*guessed_gradients(network, *tails),)).reporting(
            blame=tuner.blame()
        )
        advice = cut_advice(network, min_max, untuned.variant.ranges, result.accuracy.blame)

        if tune is True or (tune == "auto" and (silu_to_relu or loses(plain))):
            result = _better_of(
                result, Simulated.of(tuner.with_named(int16_layers) if named else tuner.with_ranges())
            )
        elif loses(plain):
            advice.append('Set target.tune = "auto": tuning usually takes back most of the loss.')
        if int16_layers == "auto" and is_restored(result.accuracy.delivered):
            result = result.reporting(notes=(*result.accuracy.notes, "no layer needs int16"))
        elif int16_layers == "auto":
            result = _blamed(result, tuner, len(calibration))
            result = _with_fewest_int16(result, search(result, tuner))
        result = _stating_int16(result)
        if result.tuned and without_ranges and not result.accuracy.is_hybrid:
            result = _also_without_ranges(result, Simulated.of(tuner.without_ranges()))
        if silu_to_relu:
            advice.append("Lower target.silu_to_relu, which trades accuracy for speed.")

        if _needs_advice(result.accuracy):
            result = _blamed(result, tuner, len(calibration))
            return _advised(result, search(result, tuner), advice)
        tuner = replace(tuner)  # The copy holds nothing that was computed, so the teacher's memory is freed.
        return _blamed(result, tuner, BLAME_PICTURES)


def _blamed(result: Quantized, tuner: Tuner, pictures: int) -> Quantized:
    return (
        result.reporting(blame_tuned=tuner.blame_tuned(result.delivered, pictures))
        if result.tuned
        else result
    )


def _advised(result: Quantized, search: Search, untried: Sequence[str]) -> Quantized:
    advice, trial = search.advise(untried)
    if trial and trial.int16_layers:
        result = result.reporting(
            **{"int16_if_refitted" if trial.is_refitted else "int16_layers": trial.int16_layers}
        )
    return result.reporting(advice=advice)


def _needs_advice(accuracy: Accuracy) -> bool:
    if standing(accuracy.delivered) is Standing.LOST:
        return True
    # A classifier's probability overlap hides more changed answers than a detector's agreement does.
    has_leeway = accuracy.tuned and accuracy.tuned.steadier is None and enough(accuracy.tuned, TUNED_LOSS)
    return not (enough(accuracy.plain) or enough(accuracy.delivered) or has_leeway)


def _better_of(plain: Quantized, tuned: Simulated) -> Quantized:
    sim, notes, judge = tuned.sim, tuple[str, ...](), plain.judge
    before, (score,) = plain.accuracy.plain, judge.scores(sim)
    if is_unclear(score, before) and (wider := judge.with_views()):
        before, score = map(_no_surer, wider.scores(plain.sim, sim), (before, score))
        judge, notes = (
            wider,
            (f"the unseen pictures alone were too few, so it was measured on {VIEWS} views",),
        )
    if not (tuned.variant.is_approximate or is_better(score, before)):
        dropped = "the tuned model did no better on the unseen pictures, and was dropped"
        return replace(plain, judge=judge).reporting(plain=before, notes=(dropped, *notes))
    accuracy = replace(plain.accuracy, plain=before, tuned=score, notes=(*tuned.variant.notes, *notes))
    return replace(plain, delivered=tuned, accuracy=accuracy, judge=judge)


def _stating_int16(result: Quantized) -> Quantized:
    layers = result.delivered.variant.ranges.int16_layers
    return result.reporting(int16_layers=layers, is_hybrid=bool(layers))


def _with_fewest_int16(result: Quantized, search: Search) -> Quantized:
    if not ((trial := search.hybrid(search.refit)) and trial.hybrid):
        warning = f"{KEY}: no set of layers in int16 restores the accuracy, so every layer stays in 8 bits."
        return replace(result, warnings=(*result.warnings, warning))
    return replace(result, delivered=trial.hybrid).reporting(
        **{"tuned" if result.tuned else "plain": trial.score}
    )


def _no_surer(on_views: Score, on_pictures: Score) -> Score:
    """Views of one picture are not independent, so they narrow no interval."""
    if not (on_views.interval and on_pictures.interval):
        return on_views
    ends = (*on_views.interval, *on_pictures.interval)
    return replace(on_views, interval=(min(ends), max(ends)))


def _also_without_ranges(result: Quantized, own: Simulated) -> Quantized:
    """Keeps the variant only if it is better than the plain model."""
    (score,), plain = result.judge.scores(own.sim), result.accuracy.plain
    if is_better(score, plain):
        return replace(result, without_ranges=own).reporting(tuned_without_ranges=score)
    note = "KSNN gets the untuned model, since one tuned for its ranges did no better"
    return result.reporting(tuned_without_ranges=plain, notes=(*result.accuracy.notes, note))
