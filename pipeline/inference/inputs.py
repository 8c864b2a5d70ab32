"""The pictures and videos that the INPUT arguments of `prep try` name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.calibration.find import find_pictures, in_folder, passed_over, videos_in
from pipeline.errors import Refused, and_more, quoted
from pipeline.pictures import video
from pipeline.pictures.files import SUFFIXES
from pipeline.portable.video import SUFFIXES as VIDEOS

_KEY = "INPUT"


@dataclass(frozen=True)
class Inputs:
    files: list[Path] = field(default_factory=list)  # in order, and each once
    videos: dict[Path, video.Video] = field(default_factory=dict)  # those of the files that are videos
    warnings: list[str] = field(default_factory=list)


def find_inputs(places: Sequence[Path]) -> Inputs:
    warnings: list[str] = []
    files = list(dict.fromkeys(file for place in places for file in _files(place, warnings)))
    videos = {file: video.open_video(file) for file in files if file.suffix.lower() in VIDEOS}
    return Inputs(files, videos, warnings)


def _files(place: Path, warnings: list[str]) -> list[Path]:
    suffix = place.suffix.lower()
    if videos := videos_in(place):
        return videos
    if place.is_dir():
        return _in_folder(place, warnings)
    if place.exists() and suffix not in SUFFIXES | {".txt"}:
        raise Refused(
            f"{_KEY}: {quoted(place)} is not a picture, a video or a .txt list of pictures; prep reads "
            f"{' '.join([*sorted(SUFFIXES), *sorted(VIDEOS)])}"
        )
    return find_pictures(place, _KEY)


def _in_folder(folder: Path, warnings: list[str]) -> list[Path]:
    """Returns a folder's pictures, and adds a warning for the photos and videos that are passed over."""
    pictures = find_pictures(folder, _KEY)
    warnings += passed_over(folder, _KEY)
    if videos := list(in_folder(folder, VIDEOS - {".gif"})):
        warnings.append(
            f"{_KEY}: passed over the video {and_more(list(map(quoted, videos)))}; name a video to run it"
        )
    return pictures
