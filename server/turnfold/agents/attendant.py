"""Starts an agent, and acts once it has ended. The terminal, signals and exit status stay its own.

Usually this process becomes the agent, and leaves an orphan behind to watch for its end. At a
terminal that will not do, because the shell would print its prompt before our last words. There
this process waits for the agent, as `time` does, and then ends in the same way.
"""

import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NoReturn

_LOOK_SECONDS = 0.05
_FROM_KEYS = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {*_FROM_KEYS, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = {*_PASSED_ON, signal.SIGCHLD, signal.SIGCONT, signal.SIGTSTP}

Attending = Callable[[], AbstractContextManager[None]]


def attend(become_agent: Callable[[], NoReturn], attending: Attending) -> NoReturn:
    """Calls `become_agent`, which is to exec. Another process is in `attending` until it ends."""
    if sys.stderr.isatty():
        _attend_as_parent(become_agent, attending)
    _leave_orphan(attending)
    become_agent()


def _leave_orphan(attending: Attending) -> None:
    """An orphan, because some programs wait for, or end, every child that they have."""
    agent = os.getpid()
    if go_between := os.fork():
        with suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(go_between, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            _keep_only_stderr()
            with attending():
                _await_end(agent)
    finally:
        os._exit(0)


def _keep_only_stderr() -> None:
    """Whoever is at the other end of the agent's pipes must see them close when it closes them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(nothing, stream)


def _await_end(pid: int) -> None:
    """A zombie counts, since its parent may read stderr to its end before reaping it."""
    import psutil  # loads while the agent starts

    with suppress(psutil.NoSuchProcess):
        agent = psutil.Process(pid)
        while agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_LOOK_SECONDS)


def _attend_as_parent(become_agent: Callable[[], NoReturn], attending: Attending) -> NoReturn:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    if not (agent := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        become_agent()
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS discards a signal that has no handler
    guard, exit_code = _guard(agent), 1
    try:
        with attending():
            exit_code = _stand_in_for(agent)
            os.write(guard, b".")
    finally:
        _end_with(exit_code)


def _guard(agent: int) -> int:
    """Starts a process that kills the agent if this one is killed. Writing to the pipe ends it."""
    listening, speaking = os.pipe()
    if not os.fork():
        try:
            os.close(speaking)
            if not os.read(listening, 1):
                os.kill(agent, signal.SIGKILL)
        finally:
            os._exit(0)
    return speaking


def _stand_in_for(agent: int) -> int:
    """Passes signals on to the agent, stops whenever it does, and returns its exit code."""
    while True:
        number, is_missed = _next_signal(agent)
        if number == signal.SIGCHLD:
            changed, status = os.waitpid(agent, os.WNOHANG | os.WUNTRACED)
            if changed and not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            if changed:
                _raise(os.WSTOPSIG(status))
        elif is_missed:
            os.kill(agent, number)


def _next_signal(agent: int) -> tuple[int, bool]:
    """Waits for a signal, and says whether the agent has missed it.

    A key's signal reaches the agent too, and a second Ctrl-C would mean more than the first.
    """
    if sys.platform == "darwin":  # which does not say who sent a signal
        number = signal.sigwait(_AWAITED)
        return number, number not in {*_FROM_KEYS, signal.SIGTSTP}
    received = signal.sigwaitinfo(_AWAITED)
    is_from_outside = received.si_pid not in (0, agent)
    return received.si_signo, is_from_outside or received.si_signo == signal.SIGHUP


def _raise(number: int) -> None:
    """Lets a signal do to this process what it does by default."""
    if number not in (signal.SIGKILL, signal.SIGSTOP):
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)  # while it is blocked, so that it merges with one that is pending
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_with(exit_code: int) -> NoReturn:
    if exit_code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the agent's
        _raise(-exit_code)
    os._exit(exit_code)
