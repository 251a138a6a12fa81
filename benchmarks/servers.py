"""Server processes on loopback, for as long as a `with` block."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

ANY_PORT = "tcp://127.0.0.1:0"


@contextmanager
def running(module: str, *arguments: str | Path) -> Iterator[str]:
    """The first address that the process prints."""
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            yield re.findall(r"tcp://[\d.:]+", process.stdout.readline().decode())[0]
        finally:
            process.kill()


def serving(models: str | Path) -> AbstractContextManager[str]:
    return running("streamhmm", "serve", models, "--bind", ANY_PORT, "--publish", ANY_PORT)
