"""`python -m benchmarks.clients LANGUAGE [MEGABYTES...]`: what a library adds to a request.

Its HTTP wrapper sends each body twice: to a path that it passes through, and to a model's.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.first_byte import Probe, print_table
from clients.drivers import LANGUAGES, build


def _seconds(driver: subprocess.Popen[str], url: str, body_file: Path) -> float:
    assert driver.stdin and driver.stdout
    command = {"id": 1, "op": "fetch", "method": "POST", "url": url, "headers": {}}
    start, elapsed = time.perf_counter(), 0.0
    print(json.dumps({**command, "bodyFile": str(body_file)}), file=driver.stdin, flush=True)
    while "end" not in (line := json.loads(driver.stdout.readline())):
        if "status" in line:
            elapsed = time.perf_counter() - start
        elif "error" in line:
            raise RuntimeError(line)
    return elapsed


@contextmanager
def _library(language: str, provider: str, strategy: str, scratch: Path) -> Iterator[Probe]:
    config = {
        "command": [sys.executable, "-m", "turnfold", "serve"],
        "root": str(scratch),
        "options": {"settings": {"compress": {"model": "builtin", "strategy": strategy}}},
        "timeoutMs": 60_000,
        "sessionId": "benchmark",
    }
    with subprocess.Popen(
        [*build(language, scratch), json.dumps(config)],
        env={**os.environ, "TURNFOLD_HOME": str(scratch)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as driver:

        def probe(path: str, body: bytes) -> float:
            (file := scratch / "body.json").write_bytes(body)
            direct = _seconds(driver, provider + "/passed-through", file)
            return _seconds(driver, provider + path, file) - direct

        yield probe
        driver.communicate()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in LANGUAGES:
        sys.exit(f"Name a library: {', '.join(LANGUAGES)}")
    sizes = [*map(float, sys.argv[2:])] or [0.1, 1, 10, 30]
    print_table(f"the {sys.argv[1]} library", partial(_library, sys.argv[1]), sizes)
