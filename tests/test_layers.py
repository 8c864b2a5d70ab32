"""Imports go one way."""

import ast
import graphlib
import re
import subprocess
import sys

from tests.support import ROOT

ROWS = [
    re.findall(r"`(\w+)/?`", line.split("|")[1])
    for line in (ROOT / "docs/architecture.md")
    .read_text()
    .split("## Modules")[1]
    .split("\n## ")[0]
    .splitlines()
    if line.startswith("| `")
]


def imports():
    """Each module's name under pipeline/, in parts, and those of what it imports."""
    for path in (ROOT / "pipeline").rglob("*.py"):
        source = path.relative_to(ROOT / "pipeline").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "pipeline":
                yield from ((source, (*node.module.split(".")[1:], name.name)) for name in node.names)


def row(module):
    return next((number for number, names in enumerate(ROWS) if module[0] in names), len(ROWS) - 1)


def test_no_module_imports_from_a_row_above_it_in_the_architecture():
    assert len(ROWS) > 5
    upward = [(source, target) for source, target in imports() if row(target) < row(source)]
    assert upward == [(("__main__",), ("cli", "main"))]


def test_subjects_do_not_import_in_a_circle():
    order = graphlib.TopologicalSorter()
    for source, target in imports():
        if source[0] != target[0]:
            order.add(source[0], target[0])
    assert "errors" in list(order.static_order())


def test_stages_do_not_import_each_other():
    assert not [(source, target) for source, target in imports() if source[0] == target[0] == "stages"]


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pipeline", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"onnx", "cv2", "numpy", "onnxruntime"}
