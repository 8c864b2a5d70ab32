"""report.html, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support import build, random, write_pictures

HOSTILE = '</td><script>document.title = "ran"</script> $(x) */'
# Chromium has a smallest window, so the page goes into a frame of the width to test.
FRAME = """<iframe src="out/report.html" style="width: {width}px; height: 800px; border: 0"></iframe><pre></pre>
<script>onload = () => {{
  const page = frames[0].document, width = (node) => node.getBoundingClientRect().width;
  document.querySelector("pre").textContent = JSON.stringify({{
    first: page.body.firstElementChild.innerText, text: page.body.textContent, scripts: page.scripts.length,
    sideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    pictures: [...page.images].map((picture) => picture.naturalWidth),
    bars: [...page.querySelectorAll("#chart .bar")].map(width),
    pairs: [...page.querySelectorAll(".pair")].map((pair) => width(pair.firstElementChild) / width(pair)),
  }});
}}</script>"""


@pytest.fixture
def page(run_config, tmp_path):
    model = build(
        """net (float[1,3,8,12] x) => (float[?,?,?,?] y) { a = Conv(x, v)  b = Relu(a)  y = Conv(b, w) }""",
        v=random(4, 3, 3, 3),
        w=random(2, 4, 1, 1),
    )
    write_pictures(tmp_path / "pictures", 8)
    (tmp_path / "pictures/000.png").rename(tmp_path / 'pictures/"><img src=x>.png')
    sections = f"""
        [preprocess]\ncolor = "bgr"\nmean = [10, 20, 30]\nstd = 2
        [rename]\ny = {json.dumps(HOSTILE)}
        [calibration]\nimages = "pictures"
        [target]\nboard = "vim3"\ntune = false"""
    result = run_config(model, sections)
    assert result.status == 0 and HOSTILE in result.out
    return (tmp_path / "out/report.html").read_text()


def test_the_page_is_one_file_and_works_a_pixel_through(page):
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    # Orange is R 230, G 120, B 40.
    assert re.search(r"std 2, 2, 2</td><td>B 15</td><td>G 50</td><td>R 100</td>", page)


@pytest.mark.parametrize(("width", "side_by_side"), [(1280, True), (360, False)])
def test_the_page_in_chromium(page, tmp_path, width, side_by_side):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the path")
    (tmp_path / "frame.html").write_text(FRAME.format(width=width))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, timeout=180
    )
    seen = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom.stdout, re.DOTALL)[1]))
    assert "the run has no task" in seen["first"].splitlines()[0] and not seen["sideways"]
    assert HOSTILE in seen["text"] and "12,8,3,1" in seen["text"] and seen["scripts"] == 0
    assert len(seen["pictures"]) == 7 + 2 * 2 and all(seen["pictures"])  # calibration, then pairs
    assert seen["bars"][0] > 50 and seen["bars"] == sorted(seen["bars"], reverse=True)
    assert [share < 0.6 for share in seen["pairs"]] == [side_by_side] * 2
