"""Tries wider number formats on a model that loses accuracy, and words what each gives and what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.errors import listed
from pipeline.output.losses import Standing, figures, standing
from pipeline.output.manifest import Accuracy, Score
from pipeline.quantize.hybrid import HYBRID_PICTURES, Layers, fewest_enough, worst_sets
from pipeline.quantize.observe import MinMax, toolkit_ranges
from pipeline.quantize.score import Judge, enough
from pipeline.quantize.simulate import simulation
from pipeline.quantize.variant import Simulated
from pipeline.targets.boards import Chip, Quantization
from pipeline.targets.timing.estimate import estimate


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
    takes_int16_layers: bool  # a chosen route does, and the config has not chosen them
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
        network, ranges = self.delivered.network, self.delivered.variant.ranges

        def score_of(layers: Layers, most: int | None = HYBRID_PICTURES) -> Score:
            return self.judge.scores(simulation(network, replace(ranges, int16_layers=layers)), most=most)[0]

        sets = worst_sets(network, self.accuracy.delivered_blame)
        if not (layers := fewest_enough(sets, score_of, self.accuracy.delivered)):
            return None
        score = score_of(layers, None)
        return Trial(
            score,
            estimate(self.delivered.variant.model, self.chip.timing, layers).milliseconds,
            int16_layers=layers,
        )

    def _way_out(self, trial: Trial) -> str:
        variant, before = self.delivered.variant, self.accuracy.delivered
        now = estimate(variant.model, self.chip.timing, variant.ranges.int16_layers).milliseconds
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
                f"({len(trial.int16_layers)} of {len(self.delivered.network.layers)}) in int16: {result}. "
                'With target.int16_layers = "auto", the run itself chooses such layers and fits the weights for them.'
            )
        also = " and remove target.silu_to_relu" * self.silu_to_relu
        also += " and remove target.int16_layers" * bool(variant.ranges.int16_layers)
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
