"""`prep try`: what an output folder's models find in the user's pictures and videos."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from pipeline import progress
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Session
from pipeline.inference import raw, saving
from pipeline.inference.inputs import find_inputs
from pipeline.inference.models import Models, open_models
from pipeline.output import paths
from pipeline.output.manifest import AGAIN
from pipeline.pictures import video
from pipeline.pictures.files import encode, read_picture
from pipeline.quantize.parallel import each
from pipeline.tasks.maps import under_pixels
from pipeline.tasks.recognise import tensors_in
from pipeline.tasks.task import Record

_LEAST_FRAMES = 0.9  # of those that a video states, which may be an estimate


@dataclass(frozen=True)
class Shown:
    """One model's result for one picture."""

    records: list[Record]
    summary: str


@dataclass(frozen=True)
class Seen:
    file: Path
    frame: int | None  # of a video, from 0
    shown: dict[str, Shown]  # by model
    saved: Path | None


@dataclass
class Tried:
    models: Models
    warnings: list[str]
    save: Path | None
    pictures: list[Seen] = field(default_factory=list)


def try_pictures(
    out: Path, places: Sequence[Path], score: float | None, iou: float | None, save: Path | None
) -> Tried:
    models = open_models(out).decoding_with(score, iou)
    inputs = find_inputs(places)
    tried = Tried(models, [*models.warnings, *inputs.warnings], save)
    if not models.decoder:
        tried.warnings.append(
            f"{quoted(out)} has no task, so its outputs are only summed up; set outputs.task, and {AGAIN}"
        )

    with saving.filling(save) if save else nullcontext() as scratch:
        names = saving.saved_names(inputs.files, save) if save else {}
        job = _Job(tried, {file: scratch / name for file, name in names.items()} if scratch else {})
        for is_video, files in groupby(inputs.files, inputs.videos.__contains__):
            if is_video:
                for file in files:
                    tried.pictures += job.video(inputs.videos[file])
            else:
                tried.pictures += job.pictures(list(files), named=set(places))
        if not tried.pictures:
            raise Refused(tried.warnings[-1])
    return tried


class _Job:
    def __init__(self, tried: Tried, drafts: dict[Path, Path]) -> None:
        """`drafts` has the file in which each input is drawn, if any is."""
        self.tried, self.models, self.drafts = tried, tried.models, drafts
        tail = self.models.folder / paths.TAIL
        self.tail = Session(read_model(tail)) if not self.models.decoder and tail.is_file() else None

    def pictures(self, files: Sequence[Path], named: set[Path]) -> Iterator[Seen]:
        """A damaged picture is refused if it was named itself, and passed over if only its folder was."""

        def work(file: Path) -> Seen | Refused:
            try:
                picture = read_picture(file)
            except Refused as error:
                if file in named:
                    raise
                return error
            shown, drawing = self._look(picture)
            if drawing is not None:
                self.drafts[file].write_bytes(encode(drawing, self.drafts[file].suffix))
            return self._seen(file, None, shown)

        for found in progress.track(each(work, files), "Running the pictures", len(files)):
            if isinstance(found, Refused):
                self.tried.warnings.append(str(found))
            else:
                yield found

    def video(self, source: video.Video) -> Iterator[Seen]:
        draft, stated, number = self.drafts.get(source.path), source.stated_frames, 0
        looked = progress.track(each(self._look, source.frames()), "Running the video's frames", stated)
        with video.writing(draft, source.rate) if draft else nullcontext() as add:
            for number, (shown, drawing) in enumerate(looked):
                if add and drawing is not None:
                    add(drawing)
                yield self._seen(source.path, number, shown)
        if number + 1 < _LEAST_FRAMES * stated:
            self.tried.warnings.append(
                f"{quoted(source.path)} ends after {number + 1} of its {stated} frames; it may be cut off"
            )

    def _seen(self, file: Path, frame: int | None, shown: dict[str, Shown]) -> Seen:
        return Seen(file, frame, shown, self.tried.save / self.drafts[file].name if self.tried.save else None)

    def _look(self, picture: np.ndarray) -> tuple[dict[str, Shown], np.ndarray | None]:
        shown, drawings = (self._results if self.models.decoder else self._outputs)(picture)
        return shown, saving.side_by_side(self.models.titles, drawings) if drawings else None

    def _results(self, picture: np.ndarray) -> tuple[dict[str, Shown], list[np.ndarray]]:
        assert self.models.decoder
        task, names = self.models.decoder.task, self.models.decoder.names
        shown, drawings = {}, []
        for model, result in self.models.results(picture).items():
            shown[model] = Shown(task.records(result, names), task.describe(result, names))
            if self.drafts:
                drawings.append(picture.copy())
                task.draw(drawings[-1], result, names)
        return shown, drawings

    def _outputs(self, picture: np.ndarray) -> tuple[dict[str, Shown], list[np.ndarray]]:
        """Without a task: the original model's outputs in figures, and the NPU's first as a heat map."""
        models, runs = self.models, self.models.outputs(picture)
        shown = {}
        for model, outputs in runs.items():
            records = raw.summaries(tensors_in(self.tail(outputs) if self.tail else outputs))
            shown[model] = Shown(records, "\n".join(map(raw.in_words, records)))
        if not self.drafts:
            return shown, []
        maps = raw.heat_maps(models.manifest.outputs[0], runs.values(), models.preprocessing.network)
        way_back = models.way_back(picture)
        return shown, [under_pixels(one.transpose(2, 0, 1), way_back, 0).transpose(1, 2, 0) for one in maps]
