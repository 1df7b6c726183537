"""`python -m benchmarks.agent_start`: what turnfold adds to a real Claude Code or Codex."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

_TURNFOLD = (sys.executable, "-m", "turnfold")
_COMMANDS = (
    ("claude", "--version"),
    ("claude", "-p", "Hello"),
    ("codex", "exec", "--skip-git-repo-check", "Hello"),
)
_CODEX_CONFIG = """\
openai_base_url = "{upstream}/v1"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}
"""
_ROUNDS = 9
_SETTLING_SECONDS = 0.7  # for the proxy of the last `run` to end


class _User:
    """A home folder whose agents send to `upstream`."""

    def __init__(self, home: Path, upstream: str) -> None:
        (home / ".claude").mkdir(parents=True)
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(upstream=upstream))
        self._home = home
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": upstream,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CODEX_API_KEY": "dummy",
        }

    def seconds(self, *command: str) -> float:
        start = time.perf_counter()
        subprocess.run(
            command,
            cwd=self._home,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start


def _medians(command: Sequence[str], plain: _User, connected: _User) -> list[float]:
    """The three ways take turns, so that a busy moment falls on all of them."""
    rounds = []
    for _ in range(_ROUNDS):
        alone, set_up = plain.seconds(*command), connected.seconds(*command)
        run = plain.seconds(*_TURNFOLD, "run", "--", *command)
        rounds.append((alone, run - alone, set_up - alone))
        time.sleep(_SETTLING_SECONDS)
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


if __name__ == "__main__":
    providers = import_module("tests.providers")  # by name, since the tests are not type-checked
    with providers.Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        plain, connected = (_User(Path(scratch, name), provider.url) for name in ("a", "b"))
        for agent in ("claude", "codex"):
            connected.seconds(*_TURNFOLD, "setup", agent, "--yes")
        print("| | Alone | Added by `run` | Added by `setup` |\n|---|---|---|---|")
        for command in _COMMANDS:
            figures = (f"{seconds:.2f} s" for seconds in _medians(command, plain, connected))
            print(f"| `{' '.join(command[:2])}` | {' | '.join(figures)} |")
