"""An agent waits for its MCP servers to end before it exits, so this one ends without delay."""

import atexit
import os
import signal
from contextlib import suppress


def end_promptly() -> None:
    """Needs POSIX. On SIGINT, the SDK would go on until its read of stdin returned."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _end)
    atexit.register(_vacate_process_group)


def _end(number: int, _frame: object) -> None:
    _vacate_process_group()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _vacate_process_group() -> None:
    """Codex waits up to 2 s for a server's process group to be empty, and only then reaps it.

    An unreaped process still counts as a member, so this one moves to its parent's group.
    """
    with suppress(OSError):
        os.setpgid(0, os.getpgid(os.getppid()))
