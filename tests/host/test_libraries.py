"""A library that is missing, or was built for another NumPy, gets a message and no traceback."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.host.bench import noise, prepare, preprocessing, write_picture
from tests.host.test_decode import giving, shares

# NumPy 2 prints this, with the stack, when a library that was built for NumPy 1 first calls it.
NOTICE = 'import sys; sys.stderr.write("A module that was compiled using NumPy 1.x ...\\nTraceback\\n")'
CLASH = f"does not load with NumPy {np.__version__}"
INTERPRETER = "ai_edge_litert/interpreter.py"


@pytest.mark.parametrize(
    ("file", "text", "wanted"),
    [
        (
            "cv2.py",
            f"{NOTICE}; raise ImportError('numpy.core.multiarray failed')",
            [CLASH, "OpenCV", "numpy<2"],
        ),
        (INTERPRETER, f"{NOTICE}; raise ImportError('_ARRAY_API not found')", [CLASH, "numpy<2"]),
        (
            INTERPRETER,
            f"def Interpreter(**_): {NOTICE}; raise SystemError('x')",
            [CLASH, "LiteRT", "numpy<2"],
        ),
        ("cv2.py", "raise ImportError('libGL.so.1 is missing')", ["OpenCV does not load (libGL.so.1"]),
        ("cv2.py", "raise ModuleNotFoundError(name='cv2')", ["apt install python3-opencv"]),
    ],
)
def test_a_library_that_does_not_load(file, text, wanted, tmp_path):
    given, site = preprocessing(8, 8), tmp_path / "site"
    prepare(tmp_path, giving([shares(1, 3)], given), given)
    (site / file).parent.mkdir(parents=True)
    (site / file).with_name("__init__.py").touch()
    (site / file).write_text(text)
    (tmp_path / "model.tflite").touch()
    ran = subprocess.run(
        [
            sys.executable,
            "-B",
            "board/python/run_model.py",
            "model.tflite",
            write_picture(tmp_path / "a.ppm", noise(8, 8)),
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 1 and "Traceback" not in ran.stderr
    assert all(part in ran.stderr for part in wanted), ran.stderr
