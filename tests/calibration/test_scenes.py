import cv2
import numpy as np
import pytest

from pipeline.calibration.choose import choose, held_back
from pipeline.calibration.find import find_pictures
from pipeline.calibration.scenes import scenes_of
from pipeline.pictures.files import encode, read_picture
from scripts.sample.drawing import calibration_scenes


def scenes_in(pictures):
    return scenes_of(np.array([cv2.resize(one, (32, 32), interpolation=cv2.INTER_AREA) for one in pictures]))


def pan(seed, frames, step=12):
    """The frames are 160 pixels wide."""
    blobs = np.random.default_rng(seed).integers(0, 255, (12, 16 + frames * step // 10, 3), np.uint8)
    wide = cv2.resize(blobs, None, fx=10, fy=10)
    return [wide[:, at * step : at * step + 160] for at in range(frames)]


def test_a_pan_is_one_scene_and_a_cut_starts_another():
    assert scenes_in(pan(0, 10) + pan(1, 5)) == [list(range(10)), list(range(10, 15))]


def test_two_fixed_cameras_are_two_scenes_in_any_order_and_any_light():
    frames = []
    for number in range(12):
        frame = pan(number % 2, 1)[0]
        frame[40:55, 12 * number : 12 * number + 15] = 0
        frames.append(frame)
    frames += [frame // 2 for frame in frames[:2]]
    assert scenes_in(frames) == [list(range(0, 14, 2)), list(range(1, 14, 2))]


def test_drawn_scenes_and_flat_pictures_are_all_different():
    pictures = [scene.picture for scene in calibration_scenes(seed=0, count=16)]
    pictures += [np.full((9, 9, 3), level, np.uint8) for level in (0, 10, 255)]
    assert len(scenes_in(pictures)) == len(pictures)


@pytest.mark.parametrize("folder", ["text/pages", "text/lines", "shapes/images/train", "coco/train/images"])
def test_real_pictures_of_one_kind_are_all_different(shared, folder):
    files = find_pictures(shared / folder)
    assert len(scenes_in(map(read_picture, files))) == len(files)


@pytest.mark.parametrize("seed", range(12))
def test_more_pictures_never_mean_fewer_held_back(seed):
    rng = np.random.default_rng(seed)
    count, chance = int(rng.choice([1, 4, 30, 100])), rng.choice([0, 0.03, 0.2, 0.7, 1])
    scenes, before = [[0]], 0
    for picture in range(1, 180):
        if rng.random() < chance:
            scenes.append([])
        scenes[rng.integers(len(scenes)) if scenes[-1] else -1].append(picture)
        held = held_back(scenes, count)
        withheld = set(held.ends).union(*held.whole)
        assert before <= len(set(held.unseen)) == len(held.unseen) <= 32 and set(held.unseen) <= withheld
        assert len(held.unseen) >= min(32, (picture + 1) // 4)
        assert picture + 1 - len(withheld) >= min(count, 2 * (picture + 1) // 3)
        for scene in (scene for scene in scenes if scene not in held.whole):
            end = [at for at in scene if at in withheld]
            assert len(end) < len(scene) and end == scene[len(scene) - len(end) :]
        before = len(held.unseen)


def test_calibration_sees_no_frame_of_a_scene_that_is_held_back(tmp_path):
    for scene in range(9):
        for number, frame in enumerate(pan(scene, 4)):
            (tmp_path / f"{scene}-{number}.png").write_bytes(encode(frame))
    choice = choose(find_pictures(tmp_path), 100, hold_back=True)
    unseen, calibrated = ({path.name[0] for path in paths} for paths in (choice.unseen, choice.calibration))
    assert (len(choice.unseen), choice.unseen_scenes, choice.unseen_of_known_scenes) == (9, 3, 0)
    assert len(unseen) == 3 and len(calibrated) == 6 and not unseen & calibrated
