"""Runs a library's scenario driver. clients/README.md has the drivers' contract."""

import itertools
import json
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
PATIENCE = 90


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Fetched:
    status: int | None
    headers: dict
    text: str
    error: str | None


class Driver:
    """A running driver, whose sidecars take the given roles in scripted_sidecar.py."""

    def __init__(self, program, scratch, roles, **config):
        self._scratch, self._log = scratch, scratch / "sidecars.jsonl"
        self._log.write_text("")
        sidecar = [sys.executable, "-I", str(HERE / "scripted_sidecar.py"), str(self._log), *roles]
        config = {"command": sidecar, "options": {}, "sessionId": "s", **config}
        self.process = subprocess.Popen(
            [*program, json.dumps(config)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.lines = []
        self._expected_status = 0
        self._ids = itertools.count(1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(json.loads(line))

    def send(self, **command):
        command["id"] = next(self._ids)
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()
        return command["id"]

    def line(self, command_id, *keys):
        """Waits for a line of that command's which has one of the keys."""

        def find():
            is_over = not self._reader.is_alive()
            found = [x for x in self.lines if x.get("id") == command_id and x.keys() & set(keys)]
            assert found or not is_over, "the driver exited"
            return found

        return eventually(find)[0]

    def call(self, method, params):
        return self.line(self.send(op="call", method=method, params=params), "result", "error")

    def begin(self, url, body=None, headers=None, **command):
        if body is not None:
            path = self._scratch / f"body-{next(self._ids)}"
            path.write_bytes(body if isinstance(body, bytes) else json.dumps(body).encode())
            command["bodyFile"] = str(path)
        method = "GET" if body is None else "POST"
        headers = {"content-type": "application/json", **(headers or {})}
        return self.send(op="fetch", method=method, url=url, headers=headers, **command)

    def finish(self, command_id):
        error = self.line(command_id, "end", "error").get("error")
        lines = [line for line in self.lines if line.get("id") == command_id]
        text = "".join(line.get("chunk", "") for line in lines)
        return Fetched(lines[0].get("status"), lines[0].get("headers", {}), text, error)

    def fetch(self, *arguments, **command):
        return self.finish(self.begin(*arguments, **command))

    def notices(self, method):
        return [line["params"] for line in self.lines if line.get("notification") == method]

    @property
    def received(self):
        """All that the scripted sidecars were sent."""
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def params(self, method):
        return [m.get("params") for m in self.received if m.get("method") == method]

    @property
    def sidecars(self):
        return [m["pid"] for m in self.received if m.get("method") == "spawn"]

    def kill(self):
        self.process.kill()
        self._expected_status = self.process.wait()

    def close(self):
        """Ends the driver in good order, which must leave no sidecar behind."""
        self.process.stdin.close()
        try:
            assert self.process.wait(PATIENCE) == self._expected_status
            assert not any(map(is_running, self.sidecars))
        finally:
            self.process.kill()
            for pid in filter(is_running, self.sidecars):
                psutil.Process(pid).kill()
