"""Saves evenly spread frames of videos as picture files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.calibration.choose import spread
from pipeline.errors import Refused, printable, quoted
from pipeline.pictures.files import encode
from pipeline.pictures.video import Video, open_video
from pipeline.progress import track

USUAL_FRAMES = 200
_MOST_PIXELS = 1_000_000_000  # of all saved frames, which take about 300 MB as JPEG files
_STEM = 50  # characters, which fit a file's name in any script


def save_frames(files: Sequence[Path], folder: Path, most: int) -> list[Path]:
    """Writes at most `most` frames into `folder`, an equal number of each video, and returns their paths."""
    videos = [open_video(file) for file in spread(files, most)]
    most = min(most, max(1, _MOST_PIXELS // max(video.pixels for video in videos)))
    videos = spread(videos, most)
    saved = (
        path
        for index, video in enumerate(videos)
        for path in _saved(video, folder / str(index), most // len(videos))
    )
    return list(track(saved, "Reading the video's frames"))


def _saved(video: Video, folder: Path, count: int) -> Iterator[Path]:
    folder.mkdir()
    stored, _ = video.stored()
    for number, frame in video.frames_at(spread(range(stored), count)):
        path = folder / f"{printable(video.path.stem)[:_STEM]}-frame-{number:06}.jpg"
        path.write_bytes(encode(frame, path.suffix))
        yield path
    if not any(folder.iterdir()):
        raise Refused(f"{quoted(video.path)} is damaged after its first frames; replace or remove it")
