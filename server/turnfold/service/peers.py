"""Which process is at the other end of a connection to the proxy."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]


def agent_at(program: str | None, client: Address, server: Address) -> psutil.Process | None:
    """The process that holds the client's end, if it is this user's and runs any `program` given.

    An agent hands its base URL down to all that it starts, and settings files get shared, so
    knowing the address proves nothing. This looks at every process: call it off the event loop.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # it has ended, or is not ours to look into
            if _is_own(process) and _runs(process, program) and _holds(process, client, server):
                return process
    return None


def _is_own(process: psutil.Process) -> bool:
    return process.uids().real == os.getuid()


def _runs(process: psutil.Process, program: str | None) -> bool:
    """An installer may name the file for its version, in a folder that has the program's name."""
    if not program:
        return True
    started_as = next(iter(process.cmdline()), "")
    return program == Path(started_as).stem or program in Path(process.exe()).parts


def _holds(process: psutil.Process, client: Address, server: Address) -> bool:
    return any((one.laddr, one.raddr) == (client, server) for one in process.net_connections("tcp"))
