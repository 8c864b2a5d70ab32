"""Tells labelled data from plain pictures. Any trace of labels counts, so that broken ones are still refused."""

from pathlib import Path

from pipeline.calibration.find import in_folder, videos_in
from pipeline.config import data_yaml
from pipeline.labels.dataset import Kind
from pipeline.labels.yolo import has_label_folder
from pipeline.pictures.files import SUFFIXES

_LABEL_FILES = {".txt", ".json", ".xml", ".csv", *data_yaml.SUFFIXES}
_LABEL_FOLDERS = {"labels", "annotations"}
_NO_LABELS = ("readme", "license", "licence")  # how the names of other text files begin


def shows_labels(source: Path, kind: Kind | None) -> bool:
    """`kind` is what labels would score for the model, or None if none would."""
    if videos_in(source):
        return False
    if not source.is_dir():
        return not (source.is_file() and source.suffix.lower() in SUFFIXES | {".txt"})
    if any(path.name.lower() in _LABEL_FOLDERS for path in source.iterdir()):
        return True
    if any(not file.name.lower().startswith(_NO_LABELS) for file in in_folder(source, _LABEL_FILES)):
        return True
    if kind == "classes":
        return any(picture.parent != source for picture in in_folder(source, SUFFIXES))
    return kind is not None and has_label_folder(source)
