"""A chip and a route take no more than docs/architecture.md shows. Its examples go into a copy of the source."""

import json
import re
import shutil
import subprocess
import sys
import textwrap

import onnx

from tests.quantize.nets import uneven
from tests.run.test_routes import CONFIG
from tests.support import ROOT, write_pictures

IMPORTS = "from dataclasses import replace\nfrom pipeline.routes.route import Job, Manifest, Route\n"
CHIP_IMPORTS = "from pipeline.targets.chips import AcuityNpu, Timing\n"


def test_the_manuals_chip_and_route_work(tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text()
    chip, route = map(textwrap.dedent, re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    source = shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    (source / "routes/mine.py").write_text(IMPORTS + route)
    with (source / "routes/listing.py").open("a") as listing:
        listing.write('from pipeline.routes import mine\nROUTES["mine"] = mine.ROUTE\n')
    chip = chip.replace("...", "**BOARDS").replace('("pegasus"', '("mine", "pegasus"')
    boards = source / "targets/boards.py"
    boards.write_text(boards.read_text().replace("\nBoardName:", f"\n{CHIP_IMPORTS}{chip}\nBoardName:"))

    write_pictures(tmp_path / "pictures", 8)
    onnx.save(uneven("relu"), tmp_path / "m.onnx")
    (tmp_path / "m.toml").write_text('[model]\npath = "m.onnx"\n' + CONFIG.replace("vim3", "camera"))
    command = [sys.executable, "-m", "pipeline", "run", "m.toml", "--out", "out", "--verbose"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)

    routes = json.loads((tmp_path / "out/manifest.json").read_text())["routes"]
    assert list(routes) == ["mine", "pegasus", "tflite"] and "bash out/mine.sh" in printed
    assert routes["mine"]["model"] in (tmp_path / "out/mine.sh").read_text()
    assert "PID0XEE" in (tmp_path / "out/pegasus/convert.sh").read_text()
