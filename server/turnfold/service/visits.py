"""Which sessions the agent of one `turnfold run` made model requests in."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

VARIABLE = "TURNFOLD_VISITS"
"""Names the list's file, for a sidecar that the agent's plugin starts."""


class Visit(NamedTuple):
    project: Path
    session_id: str


@cache
def note(file: Path, project: Path | None, session_id: str | None) -> None:
    """Adds a model request to the list, once for each session. Some requests have no session."""
    line = json.dumps([str(project), session_id] if project and session_id else None)
    with suppress(OSError), file.open("a") as visits:  # the run may be over
        print(line, file=visits)


def note_if_run(project: Path | None, session_id: str) -> None:
    """Notes a model request if this process was started under `turnfold run`."""
    if file := os.environ.get(VARIABLE):
        note(Path(file), project, session_id)


def parse(lines: Iterable[str]) -> list[Visit]:
    pairs = filter(None, map(json.loads, dict.fromkeys(lines)))
    return [Visit(Path(project), session_id) for project, session_id in pairs]
