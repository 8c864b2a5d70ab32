"""The README's accuracy figures, measured again in the simulation."""

import json

import pytest

from tests.acuity.runs import prepare
from tests.support import ROOT

NOISE = 1.5  # in AP on 128 photos, which moves by about 1 on any small change
YOLOX = '[preprocess]\ncolor = "bgr"\nfit = "letterbox"\npad = 114\n[outputs]\ntask = "yolox"\ncut = "auto"'
YOLOV5 = (
    '[preprocess]\ncolor = "rgb"\ndivide_by = 255\nfit = "letterbox-center"\npad = 114\n'
    '[outputs]\ntask = "yolov5"\ncut = "auto"'
)
ROUTES = 'routes = ["pegasus", "tflite"]'  # KSNN's route would take a second tuning, which is not scored here


def promised(title):
    """The float and the tuned AP in the README's table."""
    (row,) = (
        line for line in (ROOT / "README.md").read_text().splitlines() if line.startswith(f"| {title} |")
    )
    floats, _, tuned = (float(cell.strip(" *")) for cell in row.strip("|").split("|")[-3:])
    return floats, tuned


def measured(prep, shared, folder, model, sections):
    """The float and the tuned AP, and the manifest's accuracy."""
    coco = shared / "coco"
    out = prepare(folder, shared / "models" / model, sections, coco / "train/images", count=64, target=ROUTES)
    result = json.loads(prep("eval", out, coco / "val", "--tflite", "--json").out)
    floats, tuned = 100 * result["float"], 100 * result["quantized"]
    print(f"{model}: float {floats:.1f}, tuned {tuned:.1f}, in LiteRT {100 * result['tflite']:.1f}")
    assert 100 * result["tflite"] >= tuned - NOISE
    return floats, tuned, json.loads((out / "manifest.json").read_text())["accuracy"]


@pytest.mark.slow
def test_yolox_nano_collapses_in_uint8_and_tuning_gives_the_readmes_ap(prep, shared, tmp_path):
    promised_floats, promised_tuned = promised("YOLOX-Nano, 416x416")
    floats, tuned, accuracy = measured(prep, shared, tmp_path, "yolox_nano.onnx", YOLOX)
    assert floats == pytest.approx(promised_floats, abs=0.3)
    assert tuned >= promised_tuned - NOISE
    assert accuracy["plain"]["agreement"] < 0.1
    assert accuracy["tuned"]["agreement"] > 0.9
    first_conv = "1177"
    assert accuracy["blame"][0]["tensor"] == first_conv


@pytest.mark.slow
def test_tuning_gives_yolov5n_the_readmes_ap(prep, shared, tmp_path):
    promised_floats, promised_tuned = promised("YOLOv5n, 640x640")
    floats, tuned, _ = measured(prep, shared, tmp_path, "yolov5n.onnx", YOLOV5)
    assert floats == pytest.approx(promised_floats, abs=0.3)
    assert tuned >= promised_tuned - NOISE


@pytest.mark.slow
def test_the_tuned_recogniser_reads_other_lines_as_the_float_one_does_and_whole_pages(prep, shared, tmp_path):
    lines = sorted((shared / "text/lines").iterdir())
    (tmp_path / "lines.txt").write_text("\n".join(map(str, lines[:32])))
    config, out = tmp_path / "rec.toml", tmp_path / "out"
    prep("init", shared / "models/ppocr_rec.onnx", "--images", tmp_path / "lines.txt", "-o", config)
    config.write_text(f"{config.read_text()}{ROUTES}\n")  # [target] comes last
    assert prep("run", config, "--out", out).status == 0
    tried = json.loads(prep("try", out, *lines[32:], "--json").out)["pictures"]
    same = [one["float"][0]["text"] == one["quantized"][0]["text"] != "" for one in tried]
    assert len(same) == 32 and sum(same) >= 0.95 * 32

    (tmp_path / "det.toml").write_text(
        f'[model]\npath = "{shared}/models/ppocr_det.onnx"\n[input]\nheight = 320\nwidth = 448\nbatch = 1\n'
        '[preprocess]\ncolor = "bgr"\nmean = 127.5\nstd = 127.5\nfit = "letterbox"\npad = 128\n'
        f'[outputs]\ntask = "text-regions"\n[calibration]\nimages = "{shared}/text/pages"\ncount = 4\n'
        '[target]\nboard = "vim3"\ntune = false\nroutes = ["pegasus"]'
    )
    assert prep("run", tmp_path / "det.toml", "--out", tmp_path / "det").status == 0
    pages = json.loads(prep("try", tmp_path / "det", shared / "text/pages", "--then", out, "--json").out)[
        "pictures"
    ]
    drawn = json.loads((shared / "text/pages.json").read_text())["pictures"].values()
    for run in ("float", "quantized"):
        read = [{found["then"][0]["text"] for found in page[run]} for page in pages]
        is_read = [line["text"] in texts for texts, lines in zip(read, drawn, strict=True) for line in lines]
        assert len(is_read) == 60 and sum(is_read) >= 0.85 * 60
