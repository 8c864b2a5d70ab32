"""A second run reuses the tuning of the first, and only if nothing that tuning reads has changed."""

import os
from dataclasses import replace

import pytest

from pipeline import cache
from pipeline.output.folder import hashes
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import encode, read_picture
from pipeline.quantize import tuner
from pipeline.stages.meaning import stage as meaning
from pipeline.tasks import TASKS
from tests.quantize.nets import uneven
from tests.run.test_routes import CONFIG
from tests.support import write_pictures

TASK = '[outputs]\ntask = "segment"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PREP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tunes(run_config, tmp_path, folder, monkeypatch):
    """Runs a config, and says whether it tuned."""
    write_pictures(tmp_path / "pictures", 8)
    calls, rewritten = [], tuner.rewritten
    monkeypatch.setattr(
        tuner, "rewritten", lambda *given, **named: calls.append(1) or rewritten(*given, **named)
    )

    def run(target="", outputs=TASK, model=None, config=CONFIG):
        calls.clear()
        finished = run_config(model or uneven("relu"), f"{config}tune = true\n{target}\n{outputs}")
        assert finished.status in (0, 1), finished.err
        assert calls or "Reusing the tuning" in finished.err
        return bool(calls)

    return run


def test_a_cached_run_gives_the_bytes_of_a_run_without_a_cache(tunes, folder, tmp_path, monkeypatch):
    assert tunes() and not tunes()
    assert "ksnn/model.onnx" in (cached := hashes(tmp_path / "out"))
    assert folder.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("PREP_CACHE", "off")
    assert tunes() and hashes(tmp_path / "out") == cached


def test_only_a_change_to_what_tuning_reads_tunes_again(tunes, tmp_path, monkeypatch):
    assert tunes()
    assert not tunes(
        'min_agreement = 0.1\nroutes = ["tflite"]', TASK + 'names = ["a", "b", "c", "d", "e", "f"]'
    )
    assert tunes('quantization = "int8"')
    assert tunes(outputs=TASK + "classes = [1]")
    assert tunes(model=uneven("relu", spread=50))
    assert tunes(config=CONFIG.replace("[target]", "count = 3\n[target]"))
    monkeypatch.setattr(cache.pipeline, "__version__", "9")
    assert tunes()


@pytest.mark.parametrize("fault", ["flipped bit", "cut short", "another entry"])
def test_a_damaged_or_foreign_entry_is_ignored(fault, tunes, folder, tmp_path):
    tunes()
    good, files = hashes(tmp_path / "out"), sorted(folder.iterdir())
    contents = [bytearray(file.read_bytes()) for file in files]
    for file, own, other in zip(files, contents, [*contents[1:], bytes(contents[0])], strict=True):
        own[len(own) // 2] ^= fault == "flipped bit"
        file.write_bytes({"flipped bit": own, "cut short": own[:99], "another entry": other}[fault])
    assert tunes() and hashes(tmp_path / "out") == good


def test_the_oldest_entries_go_and_other_files_stay(tunes, folder, monkeypatch):
    folder.mkdir()
    old, mine = folder / f"{'0' * 64}.tuning", folder / "mine.tuning"
    for file in (old, mine):
        file.write_bytes(bytes(1_000_000))
        os.utime(file, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 1_000_000)
    assert tunes() and not tunes() and not old.exists() and mine.exists()


def test_a_cache_that_cannot_be_written_is_no_fault(tunes, folder):
    folder.write_text("a file")
    assert tunes() and folder.read_text() == "a file"


def test_a_cached_score_names_its_lost_classes_by_the_present_names(tunes, tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "segment", replace(TASKS["segment"], lost_classes=lambda *_: [1]))
    tunes(outputs=TASK + f"names = {list('abcdef')}")
    assert not tunes(outputs=TASK + f"names = {list('uvwxyz')}")
    assert 'finds class 1 ("v")' in read_manifest(tmp_path / "out").score.lost[-1]


def test_a_changed_picture_of_the_same_name_is_searched_and_tuned_on_again(tunes, tmp_path, monkeypatch):
    searches, gather = [], meaning.gather
    monkeypatch.setattr(meaning, "gather", lambda *given: searches.append(1) or gather(*given))
    assert tunes() and not tunes() and len(searches) == 1
    for file in (tmp_path / "pictures").iterdir():
        file.write_bytes(encode(read_picture(file)[::-1], file.suffix))
    assert tunes() and len(searches) == 2


def test_a_changed_scorer_is_heeded(tunes, tmp_path):
    for score in (0.875, 0.9375):
        (tmp_path / "mine.py").write_text(f"def score(*_): return {score}")
        tunes(outputs='[outputs]\nscorer = "mine.py:score"\n')
        assert read_manifest(tmp_path / "out").score.agreement == score
