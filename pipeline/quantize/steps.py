"""The steps of quantizing, in order: simulate, blame, tune, advise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx

from pipeline.output.losses import Standing, standing
from pipeline.output.manifest import Accuracy, Score
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.quantize.blame import blame, cut_advice
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.exact import check_rewrite
from pipeline.quantize.gradients.backward import guessed_gradients
from pipeline.quantize.ksnn.steps import Route, route_for
from pipeline.quantize.memory import budgeted
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges, observe, toolkit_ranges
from pipeline.quantize.parallel import spaced
from pipeline.quantize.score import VIEWS, Judge, enough, is_better, is_unclear, loses
from pipeline.quantize.sensitivity import channel_stats, differentiable
from pipeline.quantize.simulate import simulation
from pipeline.quantize.tune.steps import Tuned, tuned_from
from pipeline.quantize.ways_out import Search, Variant
from pipeline.targets.absorb import absorb
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding
from pipeline.tasks.decoder import Decoder

TUNED_LOSS = 0.1  # a tuned model that loses less is not worth the search for slow int16 layers
BLAME_PICTURES = 4  # for the tuned model's blame, where it is only shown and no search depends on it


@dataclass(frozen=True)
class Quantized:
    """What the scripts convert: the tuned model if `accuracy` has a score for one, and else the plain one."""

    network: Network
    simulated_ranges: Ranges
    sim: onnx.ModelProto
    accuracy: Accuracy
    judge: Judge  # whose figures `accuracy` holds
    ksnn: Route | None = None  # None where KSNN converts the plain model
    warnings: tuple[str, ...] = ()

    @property
    def tuned(self) -> onnx.ModelProto | None:
        return self.network.model if self.accuracy.tuned else None

    @property
    def ranges(self) -> Ranges | None:
        """For ranges.json. The toolkit finds a plain model's ranges itself."""
        return self.simulated_ranges if self.accuracy.tuned else None

    @property
    def encodings(self) -> dict[str, Encoding]:
        """Of the input and outputs in `sim`. An output that stays float has none."""
        return self.simulated_ranges.of_ports(self.network)

    def reporting(self, **findings: Any) -> "Quantized":
        return replace(self, accuracy=replace(self.accuracy, **findings))


def quantize(
    model: onnx.ModelProto,
    *,
    quantization: Quantization,
    calibration: Sequence[np.ndarray],
    unseen: Sequence[np.ndarray],
    decoder: Decoder | None,
    tune: bool | Literal["auto"],
    pixel_input: bool,
    hybrid: bool = True,
    tail: onnx.ModelProto | None = None,
    names: Sequence[str] = (),
    silu_to_relu: float = 0,
    preprocessing: Preprocessing | None = None,
) -> Quantized:
    """`pixel_input`: the input holds bytes, 0 to 255. `hybrid`: the chip has int16 to advise.

    `names` are those of the calibration pictures and then of the unseen ones, for messages.
    Without `preprocessing`, KSNN gets no route of its own.
    """
    network = Network(absorb(model))
    with budgeted(network):
        min_max = observe(network, calibration, pixel_input=pixel_input, unseen=unseen, names=names)
        if network.model is not model:
            done, way_out = "merged layers into Convs as the toolkit does", "This is a fault in prep"
            check_rewrite(model, network.model, calibration, done, way_out, by="the simulation")
        judge = Judge(model, unseen, decoder, tail)
        ranges = toolkit_ranges(network, min_max, quantization)
        sim = simulation(network, ranges)
        (plain,) = judge.scores(sim)
        task = decoder.task if decoder else None
        accuracy = Accuracy(
            task.metric if task else None,
            len(unseen),
            plain,
            steadier_metric=task.steadier[0] if task and task.steadier else None,
        )
        result, untuned = Quantized(network, ranges, sim, accuracy, judge), Variant(model, network, ranges)

        def advised(result: Quantized, untried: Sequence[str]) -> Quantized:
            delivered = Variant(result.tuned or model, result.network, result.simulated_ranges)
            search = Search(
                untuned, delivered, min_max, result.accuracy, result.judge, hybrid, bool(silu_to_relu)
            )
            advice, layers = search.advise(untried)
            return result.reporting(advice=advice, int16_layers=layers)

        if not network.fixed:
            why = 'Some shapes depend on values, so no layer was blamed or tuned; set outputs.cut = "auto".'
            return advised(result, [why]) if _needs_advice(accuracy) else result.reporting(advice=(why,))

        decoder = differentiable(decoder, model, calibration[0])
        stats = channel_stats(network, ranges, calibration, decoder)
        tails = [Network(decoder.tail)] if decoder and decoder.tail else []
        result = replace(result, warnings=(*guessed_gradients(network, *tails),))
        result = result.reporting(blame=blame(network, stats))
        advice = cut_advice(network, min_max, ranges, result.accuracy.blame)

        if tune is True or (tune == "auto" and (silu_to_relu or loses(plain))):
            tuned = tuned_from(
                network,
                min_max,
                stats,
                quantization,
                calibration,
                decoder,
                pixel_input=pixel_input,
                input_range=Canvas(preprocessing).range if preprocessing else None,
                silu_to_relu=silu_to_relu,
            )
            result = _better_of(result, tuned)
            if result.tuned and preprocessing:
                route = route_for(tuned, calibration, preprocessing)
                result = _with_ksnn(result, route)
            del tuned
        elif loses(plain):
            advice.append('Set target.tune = "auto": tuning usually takes back most of the loss.')
        if silu_to_relu:
            advice.append("Lower target.silu_to_relu, which trades accuracy for speed.")

        needs_advice = _needs_advice(result.accuracy)
        if result.tuned:
            few = [calibration[at] for at in spaced(len(calibration), BLAME_PICTURES)]
            stats = channel_stats(
                result.network, result.simulated_ranges, calibration if needs_advice else few, decoder
            )
            result = result.reporting(blame_tuned=blame(result.network, stats))
        return advised(result, advice) if needs_advice else result


def _needs_advice(accuracy: Accuracy) -> bool:
    if standing(accuracy.delivered) is Standing.LOST:
        return True
    return not (enough(accuracy.plain) or (accuracy.tuned and enough(accuracy.tuned, TUNED_LOSS)))


def _better_of(plain: Quantized, tuned: Tuned) -> Quantized:
    sim, notes, judge = simulation(tuned.network, tuned.ranges), tuple[str, ...](), plain.judge
    before, (score,) = plain.accuracy.plain, judge.scores(sim)
    if is_unclear(score, before) and (wider := judge.with_views()):
        before, score = map(_no_surer, wider.scores(plain.sim, sim), (before, score))
        judge, notes = (
            wider,
            (f"the unseen pictures alone were too few, so it was measured on {VIEWS} views",),
        )
    if not (tuned.is_approximate or is_better(score, before)):
        dropped = "the tuned model did no better on the unseen pictures, and was dropped"
        return replace(plain, judge=judge).reporting(plain=before, notes=(dropped, *notes))
    accuracy = replace(plain.accuracy, plain=before, tuned=score, notes=(*tuned.notes, *notes))
    return Quantized(tuned.network, tuned.ranges, sim, accuracy, judge, warnings=plain.warnings)


def _no_surer(on_views: Score, on_pictures: Score) -> Score:
    """Views of one picture are not independent, so they narrow no interval."""
    if not (on_views.interval and on_pictures.interval):
        return on_views
    ends = (*on_views.interval, *on_pictures.interval)
    return replace(on_views, interval=(min(ends), max(ends)))


def _with_ksnn(result: Quantized, route: Route) -> Quantized:
    """Where the route is no better than the plain model, KSNN converts that."""
    (score,), plain = result.judge.scores(route.sim), result.accuracy.plain
    if is_better(score, plain):
        return replace(result, ksnn=route).reporting(tuned_without_ranges=score)
    note = "KSNN gets the untuned model, since one tuned for its ranges did no better"
    return result.reporting(tuned_without_ranges=plain, notes=(*result.accuracy.notes, note))
