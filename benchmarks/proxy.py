"""`python -m benchmarks.proxy [MEGABYTES...]`: what `turnfold proxy` adds to a request."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.first_byte import Probe, print_table


def _seconds(connection: HTTPConnection, path: str, body: bytes) -> float:
    start = time.perf_counter()
    connection.request("POST", path, body, {"content-type": "application/json"})
    with connection.getresponse() as response:
        elapsed = time.perf_counter() - start
        if response.read() != b"{}":
            raise RuntimeError(f"the request did not reach the provider: {response.status}")
    return elapsed


@contextmanager
def _proxy(upstream: str, strategy: str, scratch: Path) -> Iterator[Probe]:
    options = ["--upstream", upstream, "--port", "0", "--strategy", strategy]
    with subprocess.Popen(
        [sys.executable, "-m", "turnfold", "proxy", *options],
        cwd=scratch,
        env={**os.environ, "TURNFOLD_HOME": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            assert process.stdout
            address = process.stdout.readline().split()[2]
            with (
                closing(HTTPConnection(address.removeprefix("http://"))) as proxied,
                closing(HTTPConnection(upstream.removeprefix("http://"))) as direct,
            ):
                yield (
                    lambda path, body: -_seconds(direct, path, body) + _seconds(proxied, path, body)
                )
        finally:
            process.kill()


if __name__ == "__main__":
    print_table("the proxy", _proxy, [*map(float, sys.argv[1:])] or [0.1, 0.3, 1, 10, 30])
