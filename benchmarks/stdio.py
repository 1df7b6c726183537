"""`python -m benchmarks.stdio [MEGABYTES...]`: a `transformRequest` round trip, by size.

A json pass is one `json.loads` and one `json.dumps` of the same body.
"""

import json
import sys
import time
from statistics import median

from benchmarks.pipe import spawned
from benchmarks.workload import MODELS, requests

_MODEL_SECONDS = 0.02  # between requests; a real model takes far longer


def _json_pass(body: bytes) -> float:
    start = time.perf_counter()
    json.dumps(json.loads(body))
    return time.perf_counter() - start


def _row(api: str, strategy: str, megabytes: float) -> str:
    trips, passes = [], []
    with spawned({"compress": {"model": "builtin", "strategy": strategy}}) as (pipe, _):
        pipe.call("status", b"{}")
        for n, body in enumerate(requests(api, megabytes, 100 if megabytes <= 1 else 30)):
            trips.append(pipe.transform(api, body))
            passes += [_json_pass(body)] if megabytes <= 1 or n % 10 == 0 else []
            time.sleep(_MODEL_SECONDS * max(1, megabytes / 10))
        peak = pipe.megabytes("VmHWM")
    first, *later = trips
    figures = (
        first * 1e3,
        median(later) * 1e3,
        max(later) * 1e3,
        median(later) / median(passes),
        peak,
    )
    return (
        f"{api:22}{strategy:10}{megabytes:5g}"
        + "{:10.0f}{:11.1f}{:10.1f}{:13.2f}{:9.0f}".format(*figures)
    )


if __name__ == "__main__":
    print(f"{'format':22}{'strategy':10}   MB  first ms  median ms  worst ms  json passes  peak MB")
    for size in [*map(float, sys.argv[1:])] or [0.1, 1, 10, 30]:
        for name in MODELS:
            for folding in ("turns", "adaptive"):
                print(_row(name, folding, size), flush=True)
