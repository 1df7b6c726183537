"""Times the command line: `python -m benchmarks.commands [MEGABYTES...]`.

Figures are processor time, the sidecar's included, which other load hardly changes.
A size over 1 MB is a folder of 1 MB conversations, since no model takes a request much larger.
"""

import json
import math
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.workload import MODELS, requests

_TURNFOLD = ("-m", "turnfold")
_STATUS_INPUT = b'{"session_id": "s", "cwd": "."}'
_ROUNDS = 5
_COMMANDS = ("--help", "config", "recall words", "status", "statusline", "savings", "zip", "doctor")


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(home: Path, *arguments: str) -> tuple[float, bytes]:
    environment = {**os.environ, "TURNFOLD_HOME": str(home)}
    start = _processor_seconds()
    command = [sys.executable, *arguments]
    output = subprocess.check_output(command, input=_STATUS_INPUT, cwd=home, env=environment)
    return _processor_seconds() - start, output


def _print_starts(home: Path) -> None:
    commands: dict[str, tuple[str, ...]] = {"python -c 'import click'": ("-c", "import click")}
    commands |= {f"turnfold {line}": (*_TURNFOLD, *line.split()) for line in _COMMANDS}
    rounds = [[_run(home, *command)[0] for command in commands.values()] for _ in range(_ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    print(f"| Command | Best of {_ROUNDS} | Ratio |\n|---|---|---|")
    for name, seconds in zip(commands, best, strict=True):
        print(f"| `{name}` | {seconds * 1000:.0f} ms | {seconds / best[0]:.1f} |")


def _print_replays(home: Path, sizes: list[float]) -> None:
    print("\n| Format | MB | Calls | `turns` | `adaptive` |\n|---|---|---|---|---|")
    for api in MODELS:
        for size in sizes:
            (folder := home / f"{api}-{size}").mkdir()
            count = math.ceil(size)
            for seed in range(count):
                (folder / f"{seed}.json").write_bytes(next(requests(api, size / count, 1, seed)))
            replay = (*_TURNFOLD, "replay", str(folder), "--json", "--strategy")
            (turns, output), (adaptive, _) = (_run(home, *replay, s) for s in ("turns", "adaptive"))
            played = json.loads(output)["conversations"]
            calls = sum(len(one["outcomes"][0]["calls"]) for one in played)
            print(f"| {api} | {size:g} | {calls} | {turns:.1f} s | {adaptive:.1f} s |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        _print_starts(Path(scratch))
        _print_replays(Path(scratch), [*map(float, sys.argv[1:])] or [0.1, 1])
