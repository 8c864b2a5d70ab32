"""Imports go one way."""

import ast
import subprocess
import sys

from pipeline.stages.order import STAGES
from tests.support import ROOT

# A module may import only from its own layer and from later ones.
LAYERS = """
    __main__ public cli report commands inference labels acuitylite host board routes quantize stored
    stages config calibration tasks codegen verify output targets
    graph pictures cache text progress limits errors portable __init__ __version__
""".split()


def imports():
    """Each module's name under pipeline/, and the name of what it imports."""
    for path in (ROOT / "pipeline").rglob("*.py"):
        source = ".".join(path.relative_to(ROOT / "pipeline").with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "pipeline":
                yield from ((source, f"{node.module}.{name.name}".partition(".")[2]) for name in node.names)


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_no_module_imports_from_an_earlier_layer():
    assert [(source, target) for source, target in imports() if layer(target) < layer(source)] == []


def test_the_boards_python_imports_nothing_of_preps():
    assert [source for source, _ in imports() if source.startswith("portable.")] == []


def test_stages_do_not_import_each_other():
    def stage(module):
        package, _, rest = module.partition(".")
        return name if package == "stages" and (name := rest.partition(".")[0]) in STAGES else None

    pairs = {(stage(source), stage(target)) for source, target in imports()}
    # The camera's Resize needs opset 11, to which the rules of lowering raise an older model.
    # The speed stage has them check its own nodes.
    assert {pair for pair in pairs if None not in pair and pair[0] != pair[1]} == {
        ("camera", "lower"),
        ("speed", "lower"),
    }


def test_few_modules_lie_loose():
    assert len(list((ROOT / "pipeline").glob("*.py"))) <= 5


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_a_plain_change_of_size_loads_neither_scipy_nor_sympy(tmp_path):
    (tmp_path / "size.toml").write_text('[model]\npath = "m.onnx"\n[input]\nheight = 64\nwidth = 96\n')
    model = ["--model", ROOT / "configs/sample/yolox_shapes.onnx", "--out", tmp_path / "out"]
    imported = imported_by("run", tmp_path / "size.toml", *model)
    assert "onnx_ir" in imported and not imported & {"scipy", "sympy"}


def test_a_deferred_module_works_when_it_is_needed():
    code = (
        "from pipeline.cli.startup import *; start_quickly(); import importlib.util, onnx_ir as ir;"
        "assert importlib.util.find_spec('sympy').origin; print(ir.SymbolicDim('n') * 2)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "2*n"


def test_help_imports_no_heavy_library():
    imported = imported_by("--help")
    assert "typer" in imported and not imported & {"onnx", "cv2", "numpy", "onnxruntime"}
