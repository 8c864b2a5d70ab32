"""Carries a model from stage to stage, and tests each stage's claim before it takes the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import onnx

from pipeline.errors import CheckFailed, Refused
from pipeline.graph.runtime import DoesNotRun, Tensors
from pipeline.output import paths
from pipeline.output.manifest import Check, StageRecord
from pipeline.verify.checks import check_edited, check_pairs, check_resized, check_same
from pipeline.verify.claims import FLOAT32, Edited, Outcome, Resized, Same
from pipeline.verify.samples import why_it_fails

Sampler = Callable[[onnx.ModelProto], Sequence[Tensors]]


class Chain:
    """`baseline` is the earliest model that the present one still claims to equal."""

    def __init__(self, original: onnx.ModelProto, folder: Path, *, may_be_broken: bool) -> None:
        """`may_be_broken`: the original need not run, since edits follow that may mend it."""
        self._may_be_broken = may_be_broken
        self.model = self.baseline = original
        self.records: list[StageRecord] = []
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        self._folder = folder
        self._baseline_name = "the original"
        self._claims: list[Same] = []  # since the baseline
        self._broken = False

    def take(self, name: str, outcome: Outcome, sampler: Sampler) -> None:
        """The first stage starts from the user's own file, which may not run at all."""
        try:
            self._check_and_take(name, outcome, sampler)
        except (CheckFailed, Refused):
            if self.records or why_it_fails(self.model, sampler(self.model)[0]) is None:
                raise
            reason = why_it_fails(outcome.model, sampler(outcome.model)[0])
            if reason and not self._may_be_broken:
                raise Refused(
                    f"model.path: the model does not run in onnxruntime, so nothing can be checked: {reason}. "
                    "Export it again with standard operators, or mend it with [[edit]]"
                ) from None
            self._broken = reason is not None
            checks = () if reason else (Check("runs, which the original does not; it is the baseline", True),)
            notes = (*outcome.notes, *([f"the original does not run: {reason}"] if reason else []))
            self.records.append(StageRecord(name, "edited", checks, notes, file=self._file(name)))
            self._start_again(outcome.model, "the loaded model")

    def _check_and_take(self, name: str, outcome: Outcome, sampler: Sampler) -> None:
        old, new, claim = self.model, outcome.model, outcome.claim
        self.warnings += outcome.warnings
        self.doubts += outcome.doubts
        if new is old:
            self.records.append(StageRecord(name, "unchanged", outcome.checks, outcome.notes))
            return
        record = StageRecord(name, "same", (), outcome.notes, file=self._file(name))
        (self._folder / paths.STAGES).mkdir(exist_ok=True)
        (self._folder / self._file(name)).write_bytes(new.SerializeToString())  # also a failure's evidence
        with _blamed_on(f"stage {name}"):
            match claim:
                case Same():
                    record = replace(record, checks=check_same(old, new, claim, sampler(new)))
                    self.model = new
                    self._claims.append(claim)
                    if claim.takes_more:
                        self._start_again(new, f"the model after stage {name}")
                case Resized():
                    checks = check_resized(old, new, claim, sampler(new), lambda: sampler(old))
                    record = replace(record, claim="resized", checks=checks, changes=claim.changes)
                    self._start_again(new, "the resized network")
                case Edited():
                    checks = check_edited(None if self._broken else old, new, sampler(new))
                    record = replace(record, claim="edited", checks=checks)
                    self._start_again(new, "the edited model")
        self.records.append(record)

    def close(
        self,
        tail: onnx.ModelProto | None,
        samples: Callable[[], Sequence[Tensors]],
        pictures: Sequence[tuple[Tensors, Tensors]],
    ) -> None:
        """Compares the last model, followed by its tail, with the baseline.

        `samples` are the last model's inputs, and reach the baseline through every claim's feed. `pictures`
        are inputs for the baseline and for the last model that were each made from the same picture.
        """
        if len(self._claims) < 2 and not pictures:
            return  # one claim: already checked
        pairs = [(self._fed_back(sample), sample) for sample in samples()] + list(pictures)
        tolerance = max((claim.tolerance for claim in self._claims), default=FLOAT32)
        whole = Same(tail=tail, tolerance=tolerance, says=f"same as {self._baseline_name}")
        with _blamed_on("end to end"):
            checks = check_pairs(self.baseline, self.model, whole, pairs)
        source = "from picture files onward" if pictures else "on noise"
        self.records.append(StageRecord("end to end", "same", checks, (source,)))

    def _fed_back(self, inputs: Tensors) -> Tensors:
        for claim in reversed(self._claims):
            inputs = claim.feed(inputs)
        return inputs

    def _start_again(self, model: onnx.ModelProto, name: str) -> None:
        self.model = self.baseline = model
        self._baseline_name, self._claims = name, []

    def _file(self, name: str) -> str:
        """A stage that only tests the model takes no number."""
        before = sum(record.claim != "unchanged" or not record.checks for record in self.records)
        return f"{paths.STAGES}/{before + 1:02}-{name}.onnx"


@contextmanager
def _blamed_on(subject: str) -> Iterator[None]:
    try:
        yield
    except CheckFailed as failure:
        raise CheckFailed(f"{subject}: {failure}") from None
    except DoesNotRun as error:
        raise Refused(
            f"{subject}: the model that it starts from does not run on one of the inputs that it is checked "
            f"with: {error}. Export the model again at the size that you need"
        ) from None
