"""From typing `dimscan scan` on WorldClim to the check after its first update."""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.common import climate
from benchmarks.speed.parts.rounds import Samples, command, in_turns

ROUNDS = 5
# The command line, ending at the first news of training. With 20 updates, each one is checked.
_UNTIL_TRAINING = """
import os
from dimscan.cli import app, terminal
terminal.TerminalProgress.update = lambda self, done, detail: "fits" in detail and os._exit(0)
app.main()
"""


def measure(work: Path) -> Samples:
    def start(cache: object) -> None:
        scan = "scan", climate.layers(), "-o", tempfile.mkdtemp(dir=work), "--steps", 20
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(cache)):
            command(sys.executable, "-c", _UNTIL_TRAINING, *scan, "--device", "cpu")

    start(work / "cache")
    contenders = {
        "first run": lambda: start(tempfile.mkdtemp(dir=work)),
        "later runs": lambda: start(work / "cache"),
    }
    return {(name, "seconds"): each for name, each in in_turns(contenders, ROUNDS).items()}
