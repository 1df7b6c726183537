"""`python -m benchmarks.process [start|first|memory|interleaved|background]`: a whole sidecar."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median
from typing import Any

from benchmarks.pipe import SERVE, spawned
from benchmarks.workload import requests, with_screenshots

_API = "anthropic-messages"
_BARE_PYGLS = "from pygls.lsp.server import LanguageServer; LanguageServer('bare', '1').start_io()"


def start() -> None:
    seconds: dict[tuple[str, ...], list[float]] = {
        SERVE: [],
        (sys.executable, "-c", _BARE_PYGLS): [],
    }
    for _ in range(10):
        for command, times in seconds.items():
            with spawned({}, command) as (_, elapsed):
                times.append(elapsed)
    own, bare = (median(times) * 1e3 for times in seconds.values())
    print(f"spawn to initialize: {own:.0f} ms, {own / bare:.2f} times a bare pygls server")


def first() -> None:
    """A history of 30 MB that the sidecar has never seen."""
    for kind, body in (
        ("screenshots", with_screenshots(30)),
        ("text", next(requests(_API, 30, 1))),
    ):
        with spawned({"compress": {"model": "builtin"}}) as (pipe, _):
            pipe.call("status", b"{}")
            print(f"first request, 30 MB of {kind}: {pipe.transform(_API, body):.2f} s")


def memory() -> None:
    """10,000 requests in 200 sessions, four of them active at a time."""
    sizes = []
    with spawned({"compress": {"model": "builtin"}}) as (pipe, _):
        for first in range(0, 200, 4):
            seeds = range(first, first + 4)
            for bodies in zip(*(requests(_API, 0.1, 50, seed) for seed in seeds), strict=True):
                for seed, body in zip(seeds, bodies, strict=True):
                    pipe.transform(_API, body, f"session {seed}")
            sizes.append(pipe.megabytes("VmRSS"))
    marks = ", ".join(
        f"{sizes[n // 200 - 1]:.0f} MB after {n:,}" for n in (200, 2000, 6000, 10_000)
    )
    print(f"memory: {marks} requests; {max(sizes):.0f} MB at most")


def interleaved() -> None:
    """The same requests of 50 conversations: one conversation after another, and taking turns."""
    conversations = [list(requests(_API, 0.3, 20, seed)) for seed in range(50)]
    steps = [(seed, n) for seed in range(50) for n in range(20)]
    medians = []
    for order in (steps, sorted(steps, key=lambda step: step[1])):
        trips = []
        with spawned({"compress": {"model": "builtin", "strategy": "adaptive"}}) as (pipe, _):
            for seed, n in order:
                seconds = pipe.transform(_API, conversations[seed][n], f"session {seed}")
                trips += [seconds] if n else []
                time.sleep(0.02)
        medians.append(median(trips) * 1e3)
    alone, mixed = medians
    print(f"50 interleaved: {mixed:.2f} ms, {mixed / alone:.2f} times {alone:.2f} ms alone")


class _SlowModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        time.sleep(0.25)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps(
                {"choices": [{"message": {"role": "assistant", "content": "A note."}}]}
            ).encode()
        )

    def log_message(self, *_: Any) -> None:
        pass


def background() -> None:
    """The same requests, while a model writes the forms and once it has written them all."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _SlowModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        provider = {"api": "openai-completions", "baseUrl": url, "models": [{"id": "slow"}]}
        trips: dict[bool, list[float]] = {True: [], False: []}
        with spawned(
            {"compress": {"strategy": "turns", "model": "p/slow"}, "providers": {"p": provider}}
        ) as (pipe, _):
            steady = next(requests(_API, 0.3, 1))
            pipe.transform(_API, steady)
            pipe.call("onTurnEnd", b'{"sessionId":"s","wait":true}')
            for seed in range(1, 4):
                pipe.transform(_API, next(requests(_API, 0.3, 1, seed)), "other")
                for _ in range(300):
                    pipe.call("status", b"{}")
                    is_working = pipe.result["compress"]["working"]
                    time.sleep(0.02)
                    trips[is_working].append(pipe.transform(_API, steady))
        server.shutdown()
    busy, idle = (median(times) * 1e3 for times in trips.values())
    print(f"during model calls: {busy:.2f} ms, against {idle:.2f} ms idle ({busy / idle - 1:+.0%})")


if __name__ == "__main__":
    for measure in (start, first, memory, interleaved, background):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            measure()
