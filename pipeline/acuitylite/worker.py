"""acuitylite's interpreter as a child process: in a group of its own, with a time limit and a log."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.routes.acuity.standalone import acuity_worker

LOG = "convert.log"
NEW, OLD = "PREP_ACUITY_PYTHON", "PREP_ACUITY_OLD_PYTHON"


@dataclass(frozen=True)
class Interpreter:
    variable: str
    path: str


class ToolFailed(CheckFailed):
    """acuitylite raised an error, died or ran out of time."""


def how_to_get(variable: str) -> str:
    which = " old" if variable == OLD else ""
    return (
        f"build its environment with `scripts/make_acuity_env.sh DIR{which}` from prep's repository, and"
        f" export {variable}=DIR/bin/python"
    )


def interpreter(variable: str = NEW) -> Interpreter:
    if not (given := os.environ.get(variable)):
        raise Refused(f"{variable} is not set, and this needs acuitylite; {how_to_get(variable)}")
    if not (path := shutil.which(os.path.expanduser(given))):
        raise Refused(f"{variable}: {quoted(given)} is not a program; {how_to_get(variable)}")
    return Interpreter(variable, os.path.abspath(path))  # following links would leave a virtual environment


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[bytes]
    requests: BinaryIO
    replies: BinaryIO
    log: Path
    temporary: Path  # gone with the worker
    time_limit: float
    deadline: float

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def __call__(self, request: str, **arguments: Any) -> Any:
        start = self.log.stat().st_size
        with contextlib.suppress(BrokenPipeError):  # its end is reported below
            self.requests.write(json.dumps([request, arguments]).encode() + b"\n")
        # Its children hold the pipe open, so a dead worker shows only in its status.
        while not select.select([self.replies], [], [], 0.2)[0] and self.process.poll() is None:
            if self.out_of_time:
                raise ToolFailed(f"it passed the time limit of {self.time_limit:g} s; raise --time-limit")
        ready = select.select([self.replies], [], [], 0)[0]
        reply = json.loads((ready and self.replies.readline()) or "{}")
        if "result" in reply:
            return reply["result"]
        causes = [reply["error"] if reply else self._ending(), _complaint(self.log, start, last=not reply)]
        raise ToolFailed(
            "; ".join(" ".join(cause.split())[:400] for cause in causes if cause) or "it gave up"
        )

    def _ending(self) -> str:
        try:
            status = self.process.wait(5)
        except subprocess.TimeoutExpired:
            return "it stopped answering"
        return f"it was ended by {signal.Signals(-status).name}" if status < 0 else f"it exited with {status}"


def _complaint(log: Path, start: int, *, last: bool) -> str:
    """The first error line since `start`, where Acuity gives its reason; failing that, the `last` line."""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - 1_000_000))
        text = re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace"))
    if error := re.search(r"^E (?:\d\d:\d\d:\d\d )?(.+)", text, re.MULTILINE):
        return error[1]
    return text.strip().rpartition("\n")[2] if last else ""


@contextlib.contextmanager
def started(python: Interpreter, folder: Path, time_limit: float) -> Iterator[Worker]:
    """A worker in `folder`. Whatever ends the block ends it and all its children."""
    with contextlib.ExitStack() as stack:
        temporary = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="prep-", ignore_cleanup_errors=True)
        )
        (their_requests, our_requests), (our_replies, their_replies) = os.pipe(), os.pipe()
        requests = stack.enter_context(open(our_requests, "wb", buffering=0))
        replies = stack.enter_context(open(our_replies, "rb"))
        try:
            with (folder / LOG).open("ab") as log:
                process = subprocess.Popen(
                    [python.path, acuity_worker.__file__, str(their_requests), str(their_replies)],
                    cwd=folder,
                    env=os.environ | {"TMPDIR": temporary, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(their_requests, their_replies),
                    start_new_session=True,
                )
            stack.callback(_end, process)
        finally:
            os.close(their_requests)
            os.close(their_replies)
        deadline = time.monotonic() + time_limit
        yield Worker(process, requests, replies, folder / LOG, Path(temporary), time_limit, deadline)


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
