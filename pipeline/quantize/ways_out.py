"""Tries wider number formats on a model that loses accuracy, and words what each gives and what it costs."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.errors import listed
from pipeline.output.losses import Standing, figures, standing
from pipeline.output.manifest import Accuracy, Blame, Score
from pipeline.quantize.network import Network
from pipeline.quantize.observe import MinMax, toolkit_ranges
from pipeline.quantize.score import Judge, enough, squared_error
from pipeline.quantize.simulate import simulation
from pipeline.quantize.variant import Simulated
from pipeline.targets.boards import Chip, Quantization
from pipeline.targets.timing.estimate import estimate

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # of the worst layers, to try in int16
HYBRID_PICTURES = 16
HYBRID_ERROR = 0.7  # the share of the squared error that layers in int16 may leave


@dataclass(frozen=True)
class Trial:
    """A change that was simulated on the same pictures as the run's own figures."""

    score: Score
    milliseconds: float
    quantization: Quantization | None = None  # of the whole untuned model
    int16_layers: tuple[str, ...] = ()  # of the delivered model


@dataclass(frozen=True)
class Search:
    plain: Simulated
    delivered: Simulated
    min_max: MinMax  # of the plain model
    accuracy: Accuracy
    judge: Judge
    chip: Chip
    takes_int16_layers: bool  # a chosen route does
    silu_to_relu: bool  # the config asks for it

    def advise(self, untried: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the advice and the layers for int16. The quickest change that helps leads the advice."""
        quantization, failed = self.delivered.variant.ranges.quantization, []
        if quantization == "int8":
            if self._helps(trial := self._throughout("uint8")):
                return (self._way_out(trial), *untried), ()
            untried = [*untried, 'Set target.quantization = "uint8": its scales need not be powers of two.']
            failed.append(trial)
        if "int16" in self.chip.quantizations and quantization != "int16":
            for attempt in (self._hybrid, lambda: self._throughout("int16")):
                if (found := attempt()) and self._helps(found):
                    return (self._way_out(found), *untried), found.int16_layers
            assert found
            failed.append(found)
        is_lost = standing(self.accuracy.delivered) is Standing.LOST
        return (*untried, *([self._nothing_helps(failed)] if is_lost else [])), ()

    def _helps(self, trial: Trial) -> bool:
        mends = standing(self.accuracy.delivered) is Standing.LOST and standing(trial.score) is Standing.HOLDS
        return mends or enough(trial.score)

    def _throughout(self, quantization: Quantization) -> Trial:
        network = self.plain.network
        (score,) = self.judge.scores(simulation(network, toolkit_ranges(network, self.min_max, quantization)))
        return Trial(
            score,
            estimate(self.plain.variant.model, self.chip.timing, quantization == "int16").milliseconds,
            quantization,
        )

    def _hybrid(self) -> Trial | None:
        """Finds the fewest of the worst layers that are enough in int16. Returns None if no set is."""
        if not self.takes_int16_layers:
            return None
        network, ranges, before = (
            self.delivered.network,
            self.delivered.variant.ranges,
            self.accuracy.delivered,
        )
        blamed: Sequence[Blame] = self.accuracy.blame_tuned if self.accuracy.tuned else self.accuracy.blame
        counts = [count for count in COUNTS if count < len(blamed)] + [len(blamed)] * bool(blamed)
        tried: dict[int, tuple[tuple[str, ...], Score]] = {}

        def is_enough(count: int) -> bool:
            layers = _with_readers(network, [item.tensor for item in blamed[:count]])
            (score,) = self.judge.scores(simulation(network, ranges, layers), most=HYBRID_PICTURES)
            tried[count] = layers, score
            # A few pictures can agree by luck, so the error must have fallen too.
            return enough(score) and squared_error(score) < HYBRID_ERROR * squared_error(before)

        at = bisect.bisect_left(counts, True, key=is_enough)
        if at == len(counts) or not tried[counts[at]][0]:
            return None
        layers, score = tried[counts[at]]
        if self.judge.count > HYBRID_PICTURES:
            (score,) = self.judge.scores(simulation(network, ranges, layers))
        return Trial(
            score,
            estimate(self.delivered.variant.model, self.chip.timing, layers).milliseconds,
            int16_layers=layers,
        )

    def _way_out(self, trial: Trial) -> str:
        now, before = (
            estimate(self.delivered.variant.model, self.chip.timing).milliseconds,
            self.accuracy.delivered,
        )
        gain = figures(trial.score, self.accuracy.steadier_metric)
        if before.agreement is None:
            gain += f", down from {figures(before, self.accuracy.steadier_metric).split()[-1]}"
        else:
            gain += f", against {before.agreement:.1%} now"
        if before.lost:
            gain += ", with nothing lost"
        times = f"{_rounded(trial.milliseconds)} ms instead of {_rounded(now)}"
        result = f"the simulation gives {gain}, and a frame takes about {times}"
        if trial.int16_layers:
            return (
                "Run `HYBRID=1 bash pegasus/convert.sh`, which puts the manifest's int16_layers "
                f"({len(trial.int16_layers)} of {len(self.delivered.network.layers)}) in int16: {result}."
            )
        also = " and remove target.silu_to_relu" * self.silu_to_relu
        return f'Set target.quantization = "{trial.quantization}"{also}: {result}.'

    def _nothing_helps(self, failed: Sequence[Trial]) -> str:
        accuracy = self.accuracy
        tried = [f"{trial.quantization} throughout {_outcome(trial.score, accuracy)}" for trial in failed]
        if accuracy.tuned:
            tried.insert(0, f"tuning {_outcome(accuracy.tuned, accuracy)}")
        elif accuracy.notes:
            tried.insert(0, "tuning did no better")
        finding = (
            f"Nothing that prep tried restores the accuracy: {listed(tried)}."
            if tried
            else "This board has no wider number format for prep to try."
        )
        return f"{finding} Check [preprocess], and look at the layers to blame in report.html."


def _rounded(milliseconds: float) -> str:
    return f"{milliseconds:.1f}" if milliseconds >= 1 else f"{milliseconds:.2g}"


def _outcome(score: Score, accuracy: Accuracy) -> str:
    return (
        f"gives {figures(score, accuracy.steadier_metric)}"
        + " but loses an output, channel or class" * bool(score.lost)
    )


def _with_readers(network: Network, tensors: list[str]) -> tuple[str, ...]:
    """A tensor stays in 16 bits only if the layers that compute with it do; else a converter rounds it."""
    chosen = {network.producer[name] for name in tensors if name in network.producer}
    wide = set(tensors)
    for layer in network.layers:
        if wide.intersection(layer.inputs):
            chosen.add(layer)
            if network.passes_on(layer):
                wide.update(layer.outputs)
    return tuple(layer.name for layer in network.layers if layer in chosen)
