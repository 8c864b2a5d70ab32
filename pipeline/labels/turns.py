"""Decides whether a COCO file's labels are for its photos as they are stored, or as EXIF turns them.

Labelling tools do it either way. The stated sides show which for a photo that is turned by a quarter, and one tool
treats all its photos alike.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.errors import and_more, quoted
from pipeline.labels.dataset import Labelled
from pipeline.pictures.files import orientation, read_picture
from pipeline.portable.fit import Size

# For each EXIF orientation: whether it swaps x and y, and whether it then mirrors x and y.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def settle_turns(pictures: Sequence[Labelled]) -> tuple[Sequence[Labelled], list[str]]:
    """Returns the pictures with `is_unturned` set where the others show it, and a warning where nothing does."""
    telling, unsure = list[Labelled](), list[Labelled]()
    for picture in pictures:
        with suppress(OSError, ValueError, SyntaxError):  # a damaged picture is refused when it is read
            if turn := TURNS.get(orientation(picture.path)):
                size = picture.stated_size
                if turn[0] and size and size.height != size.width:
                    telling.append(picture)
                elif picture.labels:
                    unsure.append(picture)
    if not unsure:
        return pictures, []
    are_unturned = {Size(*read_picture(one.path).shape[:2]) != one.stated_size for one in telling}
    if len(are_unturned) == 1:
        paths = {one.path for one in unsure if True in are_unturned}
        return [replace(one, is_unturned=one.path in paths) for one in pictures], []
    return pictures, [
        f"{and_more([quoted(one.path) for one in unsure])} is turned or mirrored by its EXIF orientation, and the "
        "labels do not show whether they were drawn before or after that. They were taken to be for the upright "
        "photo, which is a guess. If your labelling tool ignores EXIF, remove the tag, for example with: "
        "exiftool -Orientation= FILE"
    ]
