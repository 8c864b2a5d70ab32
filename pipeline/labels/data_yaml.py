"""Reads the pictures and labels that a data.yaml names under `val`."""

from pathlib import Path

from pipeline.calibration.find import find_pictures, passed_over
from pipeline.config.data_yaml import DataYaml, read_data_yaml
from pipeline.errors import Refused, quoted
from pipeline.labels import yolo
from pipeline.labels.dataset import DataSet, Wanted
from pipeline.labels.name_files import described_by, find_names
from pipeline.pictures.files import is_drawing
from pipeline.text.files import read_text

_WAY_OUT = "correct the path, or give the pictures as --images"


def read_yaml(file: Path, images: Path | None, wanted: Wanted) -> DataSet:
    settings = read_data_yaml(file, "DATA")
    if not (images or settings.val):
        raise Refused(f"{quoted(file)} has no `val`; add it, or give the pictures to score as --images")
    key = "--images" if images else f"{quoted(file)}: val"
    entries = [] if images else settings.val
    places = [images] if images else [settings.find(entry, key, _WAY_OUT) for entry in entries]
    pictures = [
        picture
        for place in places
        for picture in (
            _listed(place, settings) if place.suffix.lower() == ".txt" else _in_folder(place, key)
        )
    ]
    described = described_by(settings)
    if not any(described.names.values()):
        described = find_names(yolo.label_file(pictures[0]).parent, pictures[0], file.parent, described)
    data = yolo.read_pictures(file, pictures, described, wanted)
    data.notes.insert(0, f"The pictures are those in {', '.join(map(quoted, places))}.")
    data.warnings.extend(warning for place in places for warning in passed_over(place, key))
    for entry in entries:
        taken, *others = settings.places(entry)
        if others and not settings.is_literal(entry, taken):
            data.warnings.append(
                f"{key} fits both {quoted(taken)} and {quoted(others[0])}, and the first was scored, which is "
                f"a guess; {_WAY_OUT}"
            )
    return data


def _in_folder(place: Path, key: str) -> list[Path]:
    """Ultralytics also takes the folder above images/."""
    return find_pictures(place / "images" if (place / "images").is_dir() else place, key)


def _listed(listing: Path, settings: DataYaml) -> list[Path]:
    lines = enumerate(map(str.strip, read_text(listing, "list of pictures").splitlines()), 1)
    pictures = [
        settings.find(line, f"{quoted(listing)}, line {number}", _WAY_OUT, beside=[listing.parent])
        for number, line in lines
        if line and not line.startswith("#") and not is_drawing(Path(line))
    ]
    if not pictures:
        raise Refused(f"{quoted(listing)} lists no pictures; give one path a line")
    return pictures
