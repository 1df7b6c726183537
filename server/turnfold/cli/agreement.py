"""Shows the user what a command will change, and asks first."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from turnfold.cli import terminal
from turnfold.setup.change import Work

W = TypeVar("W", bound=Work)


def agreed(work_out: Callable[[], W], also: Sequence[str] = (), *, asks: bool) -> W:
    """Returns the work once the user has agreed to it, and to `also`. Aborts if they do not.

    Files may change while the user reads, so the work is worked out again after the answer. If it
    then reads otherwise, the user is asked again.
    """
    shown = None
    while True:
        work = work_out()
        lines = [*work.summary(), *also]
        text = "\n  ".join(["This will change:", *lines]) if lines else "Nothing to change."
        text = "\n".join(filter(None, [text, work.remark]))
        if text == shown:
            return work
        terminal.say(f"The files have changed meanwhile.\n{text}" if shown else text)
        if not (asks and lines):
            return work
        click.confirm("Go ahead?", default=True, abort=True)
        shown = text
