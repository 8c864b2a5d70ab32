"""A COCO annotation file, and the pictures that it names."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeline import limits
from pipeline.calibration.find import as_on_disk
from pipeline.errors import Refused, and_more, quoted
from pipeline.labels.dataset import DataSet, Label, Labelled, RunLengths, spelling
from pipeline.labels.turns import settle_turns
from pipeline.pictures.files import is_drawing
from pipeline.portable.fit import Size
from pipeline.text.files import read_text

_FORM = 'a COCO annotation file has "images", "annotations" and "categories"'
_Pixels = Annotated[float, Field(allow_inf_nan=False, ge=-limits.PICTURE_PIXELS, le=limits.PICTURE_PIXELS)]


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Image(_Entry):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(_Entry):
    id: int
    name: str = ""
    supercategory: str | None = None


class _Mask(_Entry):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(_Entry):
    image_id: str
    category_id: int
    bbox: tuple[_Pixels, _Pixels, _Pixels, _Pixels]
    segmentation: list[list[_Pixels]] | list[_Pixels] | _Mask | None = None
    keypoints: list[_Pixels] | None = None
    area: Annotated[float, Field(allow_inf_nan=False)] | None = None
    iscrowd: bool | None = None


class _File(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(file: Path, images: Path | None) -> DataSet:
    document = _document(file)
    labels: dict[str, list[Label]] = {image.id: [] for image in document.images}
    if len(labels) < len({(image.id, image.file_name) for image in document.images}):
        raise Refused(f'{quoted(file)}: two of its "images" have one id; give each its own')
    categories = _categories(file, document)
    for index, entry in enumerate(document.annotations):
        where = f"{quoted(file)}, annotations[{index}]"
        if entry.image_id not in labels:
            raise Refused(f'{where}: image_id {quoted(entry.image_id)} is not in "images"; add or remove it')
        if entry.category_id not in categories:
            raise Refused(
                f'{where}: category_id {entry.category_id} is not in "categories"; add or remove it'
            )
        labels[entry.image_id].append(_label(where, entry))
    if not document.annotations:
        raise Refused(f'{quoted(file)} has no "annotations"; give the file that holds the labels')
    if all(max(entry.bbox) <= 1 for entry in document.annotations):
        raise Refused(
            f"{quoted(file)}, annotations[0]: no bbox goes beyond 1, and COCO's are in pixels; multiply "
            "fractions by the picture's width and height"
        )
    listed = list({image.id: image for image in document.images}.values())
    folder, paths = _find_pictures(file, images, [image.file_name for image in listed])
    by_path: dict[Path, Labelled] = {}  # files that were joined may list one picture under several ids
    for image, path in zip(listed, paths, strict=True):
        if path and not is_drawing(path):
            size = Size(image.height, image.width) if image.height and image.width else None
            earlier = by_path[path].labels if path in by_path else ()
            by_path[path] = Labelled(path, [*earlier, *labels[image.id]], size)
    pictures, doubts = settle_turns(list(by_path.values()))
    notes = [f"The pictures are in {quoted(folder)}."]
    data = DataSet(file, pictures, categories, "ids", notes=notes, warnings=doubts)
    if missing := [quoted(image.file_name) for image, path in zip(listed, paths, strict=True) if not path]:
        data.warnings.append(
            f"{quoted(file)} names {and_more(missing)}, which is not in {quoted(folder)}; only the "
            f"{len(pictures)} pictures that are there were scored"
        )
    return data


def _document(file: Path) -> _File:
    try:
        return _File.model_validate_json(read_text(file, "DATA"))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"][:3])
        where = f"{quoted(file)}, {place[1:]}" if place else quoted(file)
        way_out = "correct it" if len(first["loc"]) > 1 or first["type"] == "json_invalid" else _FORM
        raise Refused(f"{where}: {first['msg'][0].lower()}{first['msg'][1:]}; {way_out}") from None


def _categories(file: Path, document: _File) -> dict[int, str]:
    """Roboflow lists the classes' common parent as a category too, which no model has as a class."""
    used = {entry.category_id for entry in document.annotations}
    classes = [
        one
        for one in document.categories
        if one.id in used
        or one.supercategory != "none"
        or not any(other.supercategory == one.name for other in document.categories)
    ]
    names: dict[int, str] = {}
    for one in classes:
        if spelling(names.setdefault(one.id, one.name)) != spelling(one.name) and one.id in used:
            raise Refused(
                f"{quoted(file)}: the categories {quoted(names[one.id])} and {quoted(one.name)} both have the id "
                f"{one.id}, so prep cannot tell which one an annotation means; give each its own id"
            )
    return names


def _label(where: str, entry: _Annotation) -> Label:
    outline = entry.segmentation
    parts = outline if isinstance(outline, list) else []
    flat = [value for value in parts if isinstance(value, float)]  # one polygon, without its list around it
    polygons = [part for part in [flat, *parts] if isinstance(part, list) and len(part) >= 6]
    if any(len(polygon) % 2 for polygon in polygons):
        raise Refused(f"{where}: a polygon has an odd count of numbers; give x and y of each point")
    if len(entry.keypoints or ()) % 3:
        raise Refused(f"{where}: its keypoints do not come in threes; give x, y and visibility of each")
    mask = RunLengths(size=outline.size, counts=outline.counts) if isinstance(outline, _Mask) else None
    return Label(
        where,
        entry.category_id,
        entry.bbox,
        polygons,
        mask,
        entry.keypoints or (),
        entry.area,
        bool(entry.iscrowd),
    )


def _find_pictures(file: Path, images: Path | None, names: Sequence[str]) -> tuple[Path, list[Path | None]]:
    """The folder that holds most of the pictures, and the path of each that it holds."""
    if images and not images.is_dir():
        raise Refused(f"--images: no folder {quoted(images)}; give the one that holds the pictures")
    forms = [[name.replace("\\", "/") for name in names]]
    bare = [PurePosixPath(name).name for name in forms[0]]
    if bare != forms[0] and len(set(bare)) == len(set(forms[0])):  # the folders may be another machine's
        forms.append(bare)
    tried = (
        (folder, [_if_present(folder / name) for name in form])
        for folder in ([images] if images else filter(Path.is_dir, _usual_folders(file)))
        for form in forms
    )
    folder, paths = max(tried, key=lambda found: sum(map(bool, found[1])))
    if not any(paths):
        where = f"in {quoted(images)}" if images else "beside it or in COCO's layout"
        raise Refused(
            f"{quoted(file)}: its pictures, such as {quoted(names[0])}, are not {where}; give their folder as "
            "--images"
        )
    return folder, paths


def _if_present(path: Path) -> Path | None:
    return found if os.path.isfile(found := as_on_disk(path)) else None


def _usual_folders(file: Path) -> list[Path]:
    """COCO keeps the pictures of annotations/instances_val2017.json in val2017/ or images/val2017/."""
    here, split = file.parent, file.stem.rpartition("_")[2]
    above = here.parent if here.name not in ("", "..") else here / ".."
    by_split = [at / inner / split for at in (here, above) for inner in ("", "images")]
    return [*by_split, here, here / "images", here / "data", above / "images", above]
