"""Time added before a reply's first byte, against a loopback provider that answers at once."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import workload

_GEMINI = workload.MODELS["google-generative-ai"]
PATHS = {
    "openai-completions": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic-messages": "/v1/messages",
    "google-generative-ai": f"/v1beta/models/{_GEMINI}:generateContent",
}
_WARM_UP = 2  # a history that is new must be read and folded
_PAUSE_SECONDS = 0.02  # stands for the model's and the tools' time

# Sends a body without turnfold and then with it, and gives the seconds that turnfold added.
Probe = Callable[[str, bytes], float]
# Starts turnfold, given the provider's URL, a strategy and a scratch folder.
Subject = Callable[[str, str, Path], AbstractContextManager[Probe]]


class _Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    last_size = 0

    def do_POST(self) -> None:
        _Provider.last_size = len(self.rfile.read(int(self.headers["content-length"])))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    def log_message(self, *_: object) -> None:
        pass  # turnfold asks whether a local server is llama.cpp, and is refused


@contextmanager
def _provider() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _median_added(probe: Probe, api: str, megabytes: float) -> float:
    added = []
    for body in workload.requests(api, megabytes, _WARM_UP + (15 if megabytes <= 1 else 3)):
        time.sleep(_PAUSE_SECONDS)
        added.append(probe(PATHS[api], body))
    if megabytes >= 1 and _Provider.last_size >= len(body):
        raise RuntimeError("nothing was folded, so the time would mean nothing")
    return statistics.median(added[_WARM_UP:])


def print_table(title: str, subject: Subject, sizes: Sequence[float]) -> None:
    print(f"Median milliseconds that {title} adds to the first byte\n")
    print("| Format | Strategy |" + "".join(f" {size:g} MB |" for size in sizes))
    print("|---|---|" + "---:|" * len(sizes))
    for strategy in ("turns", "adaptive"):
        for api in PATHS:
            with (
                _provider() as url,
                TemporaryDirectory() as scratch,
                subject(url, strategy, Path(scratch)) as probe,
            ):
                added = [_median_added(probe, api, size) for size in sizes]
            cells = "".join(f" {1000 * seconds:.1f} |" for seconds in added)
            print(f"| {api} | {strategy} |{cells}", flush=True)
