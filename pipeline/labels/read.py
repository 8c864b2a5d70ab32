"""From the DATA of `prep eval` to labels that fit the model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config import data_yaml
from pipeline.errors import Refused, and_more, listed, nearest, quoted
from pipeline.labels import yolo
from pipeline.labels.class_folders import read_class_folders
from pipeline.labels.classes import match_classes
from pipeline.labels.coco import read_coco
from pipeline.labels.data_yaml import read_yaml
from pipeline.labels.dataset import DataSet, Kind, Label, Labelled, Wanted, split_in
from pipeline.labels.name_files import yaml_files


@dataclass(frozen=True)
class Truth:
    data: DataSet  # its categories are the model's class numbers
    kind: Kind  # the model's own, or "boxes" where the labels hold no more


def read_truth(source: Path, images: Path | None, wanted: Wanted) -> Truth:
    data = _read(source, images, wanted)
    if wanted.kind != "classes":
        data = _without_slips(data)
    if all(label.crowd for label in data.labels()):
        raise Refused(
            f"{quoted(source)} has no labelled object, so there is nothing to score; check the labels"
        )
    data = _renumbered(data, wanted)
    data = _narrowed(data, wanted) if wanted.kept_classes else data
    return Truth(data, _kind(data, wanted))


def _read(source: Path, images: Path | None, wanted: Wanted) -> DataSet:
    if not source.exists():
        beside = sorted(path.name for path in source.parent.glob("*"))
        raise Refused(f"DATA: no folder or file {quoted(source)}; {nearest(source.name, beside)}")
    if wanted.kind == "classes":
        if images:
            raise Refused("--images: a classifier's pictures lie in the class folders of DATA; leave it out")
        return read_class_folders(source)
    place = _within(source, wanted) if source.is_dir() else source
    if place.is_dir():
        return yolo.read_folder(place, images, wanted)
    if place.suffix.lower() in data_yaml.SUFFIXES:
        return read_yaml(place, images, wanted)
    if place.suffix.lower() == ".json":
        return read_coco(place, images)
    raise Refused(f"DATA: {quoted(source)} is not a data.yaml, a COCO .json or a folder; give one of those")


def _within(folder: Path, wanted: Wanted) -> Path:
    """The file that describes a folder's labels, or else the folder that holds them."""
    inside = {path.name.lower(): path for path in folder.iterdir()}
    for name in (stem + suffix for stem in ("data", "dataset") for suffix in data_yaml.SUFFIXES):
        if name in inside:
            return inside[name]
    if len(described := list(filter(_leads_to_pictures, yaml_files(folder)))) == 1:
        return described[0]
    if "labels" in inside:
        return folder
    files = [*sorted(folder.glob("[!.]*.json")), *sorted(folder.glob("annotations/[!.]*.json"))]
    if len(files) == 1 and not any(path.with_suffix(".txt").is_file() for path in folder.glob("*.[jpJP]*")):
        return files[0]
    if len(files) > 1 and "annotations" in inside:
        choice = listed([quoted(file) for file in files[:6]], "or")
        raise Refused(f"DATA: {quoted(folder)} holds several annotation files; give one, such as {choice}")
    split = None if "images" in inside else split_in(folder)
    return _within(split, wanted) if split else folder


def _leads_to_pictures(file: Path) -> bool:
    """Returns whether a YAML file of any name is a data.yaml whose `val` lies in the file's own folder."""
    with suppress(Refused):
        settings, folder = data_yaml.read_data_yaml(file, "DATA"), file.parent.resolve()
        found = [settings.places(entry) for entry in settings.val]
        return bool(found) and all(places and places[0].resolve().is_relative_to(folder) for places in found)
    return False


def _without_slips(data: DataSet) -> DataSet:
    """Leaves out the boxes that have no area and the labels that are there twice, which no model could find."""
    pictures, flat, repeated = [], [], []
    for picture in data.pictures:
        kept: dict[str, Label] = {}
        for label in picture.labels:
            content = repr(replace(label, where=""))
            if min(label.box[2:]) < 0:
                raise Refused(f"{label.where}: the box has a negative width or height; correct it")
            if min(label.box[2:]) == 0:
                flat.append(label.where)
            elif content in kept:
                repeated.append(label.where)
            else:
                kept[content] = label
        pictures.append(replace(picture, labels=list(kept.values())))
    entry = "line" if data.in_fractions else "annotation"
    slips = {"the box has no area": flat, f"it repeats an earlier {entry}": repeated}
    warnings = [f"{and_more(places)}: {slip}, and was left out" for slip, places in slips.items() if places]
    return replace(data, pictures=pictures, warnings=[*data.warnings, *warnings])


def _renumbered(data: DataSet, wanted: Wanted) -> DataSet:
    matching = match_classes(data, wanted)
    classes = matching.classes

    def renumbered(picture: Labelled) -> Labelled:
        known = (label for label in picture.labels if label.category in classes)
        return replace(picture, labels=[replace(label, category=classes[label.category]) for label in known])

    pictures = [one for one in map(renumbered, data.pictures) if one.labels or wanted.kind != "classes"]
    names = {number: data.categories[category] for category, number in classes.items()}
    return replace(
        data,
        pictures=pictures,
        categories=names | dict(enumerate(wanted.names)),
        numbering="classes",
        notes=data.notes if matching.is_guess else [*data.notes, f"Classes were matched {matching.how}."],
        warnings=[*data.warnings, *matching.warnings],
    )


def _narrowed(data: DataSet, wanted: Wanted) -> DataSet:
    """Leaves out the labels of the classes that the model does not decode, and for a classifier their pictures too."""
    kept = wanted.kept_classes
    pictures = [replace(one, labels=[x for x in one.labels if x.category in kept]) for one in data.pictures]
    which = listed([quoted(data.categories.get(number) or f"class {number}") for number in kept])
    narrowed = replace(
        data,
        pictures=[one for one in pictures if one.labels or wanted.kind != "classes"],
        notes=[*data.notes, f"Only the classes of outputs.classes were scored: {which}."],
    )
    if all(label.crowd for label in narrowed.labels()):
        raise Refused(
            f"{quoted(data.source)} has no label of the classes in outputs.classes, {which}; give data that has some"
        )
    return narrowed


def _kind(data: DataSet, wanted: Wanted) -> Kind:
    """What can be scored. Adds a warning to the data where that is less than the model gives."""
    if wanted.kind not in ("masks", "keypoints"):
        return wanted.kind
    objects = [label for label in data.labels() if not label.crowd]
    if wanted.kind == "keypoints":
        for label in objects:
            if label.has_keypoints and len(label.keypoints) != 3 * wanted.keypoints:
                raise Refused(
                    f"{label.where} has {len(label.keypoints) // 3} keypoints, and the model gives "
                    f"{wanted.keypoints}; give labels with the model's keypoints"
                )
    bare = [
        one.where for one in objects if not (one.has_mask if wanted.kind == "masks" else one.has_keypoints)
    ]
    if bare and len(bare) == len(objects):
        data.warnings.append(
            f"{and_more(bare)}: the labels are boxes only, so the model's {wanted.kind} were NOT scored, only "
            f"its boxes; give labels with {'polygons' if wanted.kind == 'masks' else 'keypoints'}"
        )
        return "boxes"
    if bare and wanted.kind == "masks":
        data.warnings.append(
            f"{and_more(bare)}: a box without a polygon, so mask AP ignores what is found there"
        )
    return wanted.kind
