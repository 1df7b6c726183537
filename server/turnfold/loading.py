"""Shortens the start of a process that an agent is waiting for."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_for_good() -> Iterator[None]:
    """What is loaded inside lives as long as the process, so the collector need never walk it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def defer_validators() -> None:
    """Models defined from now on build their validators at first use.

    The MCP SDK defines about 500 as it loads, and a session uses a few.
    """
    from pydantic import BaseModel  # slow, so only for those who need it

    BaseModel.model_config["defer_build"] = True
