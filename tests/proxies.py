"""Finds and ends the processes of the proxies that a test has set up under its own home."""

from contextlib import suppress

import psutil

KEEPER, PROXY = "turnfold.service.keeper", "turnfold.proxy"


def processes(home, *modules):
    found = []
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if {*modules} & {*words} and any(word.startswith(f"{home}/") for word in words):
            found.append(process)
    return found


def kill(home, *modules):
    """By default the keeper too, as a reboot would."""
    doomed = processes(home, *modules or (KEEPER, PROXY))
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                pass
    return len(doomed)
