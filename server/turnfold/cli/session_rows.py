"""What a status says of folding and of each session, for the commands that show it."""

import time
from collections.abc import Iterator

from rich.console import RenderableType

from turnfold.cli import figures, terminal
from turnfold.cli.figures import Row
from turnfold.cli.project import short_id
from turnfold.cli.terminal import change, counted, text
from turnfold_core.protocol import SessionSummary, Status
from turnfold_core.usage.status_line import short_count

_MOST_SESSIONS = 10
_AGES = ((86400, "d"), (3600, "h"), (60, "min"))


def compression(status: Status) -> Iterator[Row]:
    """What the current session folds with, and what all of them have saved."""
    compress = status.compress
    yield "Compression", _choice(compress.model, compress.strategy)
    if not compress.active:
        yield "Not folding", compress.reason
    elif not status.sessions:
        yield "Sessions", compress.reason
    if requests := sum(session.requests for session in status.sessions):
        saved = f"{short_count(compress.total_tokens_saved)} tokens"
        yield "Left out", f"{saved} over {counted(requests, 'request')}"
    yield from figures.bill(status.bill)


def sessions(status: Status) -> Iterator[RenderableType]:
    """A table of the latest sessions, and notes on those that differ."""
    if not status.sessions:
        return
    ids = [session.session_id for session in status.sessions]
    rows = terminal.table("Session", "Model", ">Last", ">Calls", ">Spans", ">Tokens", ">", ">Bill")
    notes: dict[str, list[str]] = {}
    for session in status.sessions[:_MOST_SESSIONS]:
        name, tokens = short_id(session.session_id, ids), session.tokens
        rows.add_row(
            text(f"+ {name}" if session.parent_session_id in ids else name),
            text(session.model.rpartition("/")[2]),
            _age(session.updated_at / 1000) if session.requests else "",
            f"{session.requests:,}",
            str(session.spans),
            short_count(tokens.after),
            change(tokens.before, tokens.after),
            figures.difference(session.bill),
        )
        for note in _notes(session, status, ids):
            notes.setdefault(note, []).append(name)
    yield from ("", rows)
    if (older := len(ids) - _MOST_SESSIONS) > 0:
        yield text(f"and {older} older; --json lists them all", "dim")
    for note, names in notes.items():
        yield text(f"{', '.join(names)}: {note}.", "dim")


def _notes(session: SessionSummary, status: Status, ids: list[str]) -> Iterator[str]:
    """What sets a session apart from the lines above the table."""
    compress = status.compress
    if session.parent_session_id:
        yield f"started by {short_id(session.parent_session_id, ids)}"
    if session.project and session.project != status.project:
        yield f"in {session.project}"
    choice = _choice(session.compression_model, session.strategy)
    if session.compression_model and choice != _choice(compress.model, compress.strategy):
        yield f"uses {choice}"
    if not session.active and session.reason != compress.reason:
        yield f"not folding ({session.reason})"
    elif session.active and session.reason and not session.spans:
        yield f"nothing is folded ({session.reason})"
    elif session.active and not compress.active:
        yield "still folding"
    if session.warning and session.warning not in (status.warning, session.reason):
        yield session.warning.rstrip(".")


def _choice(model: str | None, strategy: str | None) -> str:
    return f"{model}, strategy {strategy}" if model else "off"


def _age(moment: float) -> str:
    seconds = time.time() - moment
    return next((f"{seconds // size:.0f} {unit}" for size, unit in _AGES if seconds >= size), "now")
