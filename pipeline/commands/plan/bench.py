"""Builds the models of a plan's points in a scratch folder: quickly in float, or whole, as `prep run` does."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import onnx

from pipeline.calibration.choose import Choice
from pipeline.commands import run, staged
from pipeline.commands.plan.trades import Given, Trade
from pipeline.config.rewrite import Changes
from pipeline.graph.model_file import read_model
from pipeline.inference.models import Models, open_models
from pipeline.output import paths
from pipeline.stages.order import STAGES
from pipeline.targets.boards import BOARDS, Board

# The stages that only test what the config says are left to the finalists.
_CHANGING = {name: stage for name, stage in STAGES.items() if name not in ("meaning", "recipe")}
# A plan judges the gates itself.
_WITHOUT_GATES: Changes = {"target.min_fps": None, "target.min_agreement": None}


@dataclass(frozen=True)
class Bench:
    given: Given
    original: onnx.ModelProto
    choice: Choice
    scratch: Path
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @cached_property
    def board(self) -> Board:
        target = self.given.config().target
        assert target
        return BOARDS[target.board]

    @contextmanager
    def in_float(self, trade: Trade) -> Iterator[Models]:
        """Runs the stages, with their checks. It raises what `prep run` would for a size that does not work."""
        config = self.given.config(trade.changes)
        with self._folder() as folder:
            folder.mkdir()
            state, chain = staged.run_stages(
                config, self.original, self.choice.calibration, folder, [], _CHANGING
            )
            manifest = staged.write_models(state, chain, folder)
            (folder / paths.MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
            yield open_models(folder)

    @contextmanager
    def whole(self, trade: Trade) -> Iterator[Models]:
        """The cache keeps the tuning, so the user's run of the planned config does not repeat it."""
        # The board's first route takes every variant, so a finalist needs no other.
        config = self.given.config(
            {**trade.changes, **_WITHOUT_GATES, "target.routes": [self.board.routes[0]]}
        )
        with self._folder() as folder:
            run.run(config, self.given.path, folder, lambda *_: None)
            yield open_models(folder)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = self.scratch / str(next(self._numbers))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def model_in(models: Models, name: str = paths.MODEL) -> onnx.ModelProto:
    return read_model(models.folder / name)
