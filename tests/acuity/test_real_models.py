"""Real networks, prepared for a VIM3, in both acuitylite versions and in onnx 1.6."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

from pipeline.acuitylite import worker
from pipeline.acuitylite.imported import check_import
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import opened
from pipeline.errors import Refused
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Fit, Size
from tests.acuity.folders import DIALECTS, run_script, toolkit_inputs
from tests.acuity.runs import needs, prepare, run_sample
from tests.support import outputs_of

NANODET = '[preprocess]\ncolor = "bgr"\nmean = [103.53, 116.28, 123.675]\nfit = "letterbox"\npad = 114\n'
STDS = "std = [57.375, 57.12, 58.395]\n"
MODELS = {
    "yolox_nano": (
        "[input]\nheight = 384\nwidth = 640\n[camera]\nheight = 540\nwidth = 960\n"
        '[preprocess]\ncolor = "bgr"\nfit = "letterbox"\npad = 114\n[outputs]\ntask = "yolox"\ncut = "auto"'
    ),
    "yolov5n": (
        '[input]\nheight = 384\nwidth = 640\n[preprocess]\ncolor = "rgb"\ndivide_by = 255\n'
        'fit = "letterbox-center"\npad = 114\n[outputs]\ntask = "yolov5"\ncut = "auto"'
    ),
    "nanodet_320 graph": NANODET + STDS,
    "nanodet_320 toolkit": NANODET + 'std = 57.375\napply = "toolkit"',
    "nanodet_320 host": NANODET + STDS + 'apply = "host"',
    "deeplabv3": '[preprocess]\ncolor = "rgb"\nmean = 127.5\nstd = 127.5',
    "resnet18": (
        '[preprocess]\ncolor = "rgb"\ndivide_by = 255\nmean = [0.485, 0.456, 0.406]\n'
        'std = [0.229, 0.224, 0.225]\nfit = "crop"'
    ),
}


@pytest.fixture(scope="module")
def prepared(shared, tmp_path_factory):
    """Prepares each model once, from two photos."""
    photos = tmp_path_factory.mktemp("photos")
    for photo in sorted((shared / "coco/train/images").iterdir())[:2]:
        (photos / photo.name).symlink_to(photo)
    folders = {}

    def folder_of(case):
        if case not in folders:
            place = tmp_path_factory.mktemp("model")
            if case == "sample":
                run_sample(place / "out")
            else:
                prepare(place, shared / f"models/{case.split()[0]}.onnx", MODELS[case], photos)
            folders[case] = place / "out"
        return folders[case]

    return folder_of


@pytest.mark.acuity
@pytest.mark.parametrize("variable", [worker.NEW, worker.OLD])
@pytest.mark.parametrize("case", ["sample", *MODELS])
def test_it_imports_and_agrees_in_float(prepared, tmp_path, case, variable):
    needs(variable)
    with opened(read_prepared(prepared(case)), worker.interpreter(variable), tmp_path / "work", 1800) as tool:
        tool.import_model()
        built, _, outputs = check_import(tool)
        match = tool.match()
    print(f"{case} in {tool.version}: input {built.difference:.1e}, outputs {outputs.difference:.1e}")
    # Tuned ranges would find their layers.
    assert [name for name in match.writer if name not in match.port and not match.is_fused(name)] == []


@pytest.mark.acuity
@pytest.mark.parametrize("case", ["sample", *MODELS])
def test_onnx_1_6_takes_it(prepared, case):
    check = "import onnx, sys; onnx.checker.check_model(onnx.load(sys.argv[1]))"
    subprocess.run([needs("PREP_ONNX16_PYTHON"), "-c", check, prepared(case) / "model.onnx"], check=True)


@pytest.mark.acuity
def test_a_network_that_the_compiler_tiles_runs_on_the_simulator(prepared, prep, acuity, out):
    done = prep("convert", shutil.copytree(prepared("yolov5n"), out), "--simulate")
    assert done.status == 0, done.err


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["graph", "toolkit", "host"])
def test_nanodet_gets_its_training_preprocessing_from_every_toolkit(prepared, shared, toolkit, mode):
    """From the photo to the outputs, border included, against the original model and arithmetic done here."""
    folder = shutil.copytree(prepared(f"nanodet_320 {mode}"), toolkit.parent.with_name("out"))
    original, model = onnx.load(shared / "models/nanodet_320.onnx"), onnx.load(folder / "model.onnx")
    name = next(iter(read_manifest(folder).calibration.sources.values()))
    photo = read_picture(shared / "coco/train/images" / name)
    pixels = Fit("letterbox", 114).apply(photo, Size(320, 320))[..., ::-1]
    std = 57.375 if mode == "toolkit" else np.array([57.375, 57.12, 58.395])
    trained = (
        ((pixels - np.array([103.53, 116.28, 123.675])) / std).transpose(2, 0, 1)[None].astype(np.float32)
    )
    wanted = outputs_of(original, {model.graph.input[0].name: trained})
    for dialect in DIALECTS:
        fed = next(toolkit_inputs(dialect, run_script(folder, dialect, toolkit)))
        if mode != "graph":
            np.testing.assert_allclose(fed, trained, atol=1e-6)
        for got, expected in zip(outputs_of(model, {model.graph.input[0].name: fed}), wanted, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


def test_nanodet_s_three_stds_are_refused_as_flags(shared, tmp_path):
    with pytest.raises(Refused, match=r"preprocess\.std: .*\"graph\""):
        prepare(tmp_path, shared / "models/nanodet_320.onnx", NANODET + STDS + 'apply = "toolkit"')
