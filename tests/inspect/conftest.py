import cv2
import pytest

from pipeline.portable.fit import Size
from pipeline.verify.samples import noise_picture


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for seed in range(4):
        cv2.imwrite(str(folder / f"{seed}.png"), noise_picture(Size(48, 64), seed))
    return folder
