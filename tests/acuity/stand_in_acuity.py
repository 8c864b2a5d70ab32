"""A stand-in for acuitylib that fails as the real one can. $FAULT says how; it never gets past importing."""

import os
import subprocess
import sys
import time
from pathlib import Path


class VSInn:
    run_inference_session = None

    def load_onnx(self, model):
        child = subprocess.Popen(["sleep", "600"], close_fds=False)
        Path(os.environ["PIDS"] + ".new").write_text(f"{os.getpid()} {child.pid}")
        os.rename(os.environ["PIDS"] + ".new", os.environ["PIDS"])
        print("chatter " * 1000)
        fault = os.environ["FAULT"]
        if fault == "raises":
            raise ValueError("no rule for Foo")
        if fault == "exits":
            print("\x1b[31mE 12:00:00 Not match tensor Foo_7:out0\x1b[0m")
            sys.exit(1)
        if fault == "dies":
            print("free(): invalid pointer")
            os.kill(os.getpid(), 9)
        time.sleep(600)
