"""`python -m benchmarks.agent_start`: what `turnfold run` adds to the real Claude Code's start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module

_RUN = (sys.executable, "-m", "turnfold", "run", "--")
_COMMANDS = {
    "Until the agent runs": ("claude", "--version"),
    "Until one prompt is answered": ("claude", "-p", "Hello"),
}
_ROUNDS = 7
_SETTLING_SECONDS = 1.5  # for the last round's proxy to end


def _median_seconds(command: tuple[str, ...], scratch: str, upstream: str) -> float:
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": scratch,
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": upstream,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    times = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        subprocess.check_output(command, cwd=scratch, env=environment, stdin=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
        time.sleep(_SETTLING_SECONDS)
    return statistics.median(times)


if __name__ == "__main__":
    providers = import_module("tests.providers")  # by name, since the tests are not type-checked
    with providers.Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        print("| | Alone | Added by `run` |\n|---|---|---|")
        for label, command in _COMMANDS.items():
            alone = _median_seconds(command, scratch, provider.url)
            added = _median_seconds((*_RUN, *command), scratch, provider.url) - alone
            print(f"| {label} | {alone:.2f} s | {added:.2f} s |")
