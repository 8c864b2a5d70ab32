"""A task that is listed has all of its parts."""

import pytest

from pipeline.tasks import TASKS
from tests.support import ROOT


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_has_a_decoder_on_the_board_and_a_row_in_the_manual(task):
    decoder = task.host_decoder
    wanted = {
        "pipeline/host/c/model.h": f"DECODE_{decoder.upper()}",
        "pipeline/host/c/decode.c": f" decode_{decoder}(",
        "pipeline/host/c/main.c": f" decode_{decoder}(",
        "pipeline/host/python/decode.py": f"def {decoder}(",
        "pipeline/host/python/run_model.py": f"decode.{decoder}(",
        "docs/tasks.md": f"| `{task.name}` |",
    }
    assert [path for path, text in wanted.items() if text not in (ROOT / path).read_text()] == []
