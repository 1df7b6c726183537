"""A host that does nothing but write frames and read them, so that it adds nothing to a timing."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.workload import MODELS

SERVE = (sys.executable, "-m", "turnfold", "serve")


class Pipe:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._pid, self._input, self._output = process.pid, process.stdin, process.stdout
        self.result: Any = None

    def call(self, method: str, params: bytes) -> float:
        """The seconds from the first byte out to the reply's last byte in."""
        frame = self._framed(b'"id":1,"method":"%b","params":%b' % (method.encode(), params))
        start = time.perf_counter()
        self._input.write(frame)
        self._input.flush()
        while True:
            length = int(self._output.readline().partition(b":")[2])
            while self._output.readline().strip():
                pass
            content = self._output.read(length)
            elapsed = time.perf_counter() - start
            if "method" not in (reply := json.loads(content)):
                self.result = reply["result"]
                return elapsed

    def transform(self, api: str, body: bytes, session: str = "s") -> float:
        target = json.dumps({"sessionId": session, "api": api, "model": MODELS[api]}).encode()
        return self.call("transformRequest", b'%b,"body":%b}' % (target[:-1], body))

    def megabytes(self, measure: str) -> float:
        """`VmRSS` for now, `VmHWM` for the peak. Linux only."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        return int(status.partition(f"{measure}:")[2].split()[0]) / 1024

    @staticmethod
    def _framed(members: bytes) -> bytes:
        content = b'{"jsonrpc":"2.0",%b}' % members
        return b"Content-Length: %d\r\n\r\n%b" % (len(content), content)


@contextmanager
def spawned(
    settings: dict[str, Any], command: Sequence[str] = SERVE
) -> Iterator[tuple[Pipe, float]]:
    """A server with a scratch home, and the seconds from its spawn to its `initialize` reply."""
    params = {
        "processId": None,
        "capabilities": {},
        "initializationOptions": {"settings": settings},
    }
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        environment = {**os.environ, "TURNFOLD_HOME": home}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        ) as process:
            try:
                (pipe := Pipe(process)).call("initialize", json.dumps(params).encode())
                yield pipe, time.perf_counter() - start
            finally:
                process.kill()
