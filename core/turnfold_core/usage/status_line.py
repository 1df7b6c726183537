"""How a status is put in words."""

from collections.abc import Iterator
from pathlib import PurePath

from turnfold_core.handoff.reasons import DISABLED, OFF, PAUSED
from turnfold_core.handoff.services import Services
from turnfold_core.protocol import Bill, CompressStatus
from turnfold_core.store.sessions import StoredSession
from turnfold_core.usage.session_order import at_work
from turnfold_core.usage.session_state import state_of
from turnfold_core.view.places import shortened

_NAME_CHARACTERS = 24


def line(compress: CompressStatus, *, awaits_session: bool) -> str:
    if compress.reason in (OFF, DISABLED, PAUSED):
        return "compress: paused" if compress.reason == PAUSED else "compress: off"
    if awaits_session:
        return "compress: no session yet"
    if not compress.spans and compress.tokens_saved:
        return f"compress: old images left out, {short_count(compress.tokens_saved)} saved"
    if not compress.spans:
        return "compress: nothing folded yet" if compress.active else "compress: off"
    spans = "1 span" if compress.spans == 1 else f"{compress.spans} spans"
    return f"compress: {spans}, {short_count(compress.tokens_saved)} saved"


def details(
    current: StoredSession, bill: Bill | None, working: list[StoredSession], folder: str
) -> Iterator[str]:
    """What follows the line: the money, and which session is meant if that is in doubt."""
    if bill and round(bill.before - bill.after, 4):
        yield bill.text
    if any(one is not current and not one.figures.parent_id for one in working):
        yield _name_of(current)
    if place := _place_of(current, folder):
        yield place


def no_session(elsewhere: int) -> str:
    others = f" ({elsewhere} in other folders)" if elsewhere else ""
    return f"no session here yet{others}: start one with `turnfold run -- claude`, or another agent"


def not_reached(services: Services, setting: str, value: str | None) -> str | None:
    """Names the sessions at work that do not follow a `compress` setting to its new value."""
    folder = services.store.database.project
    apart = [
        " ".join(filter(None, (_name_of(one), _place_of(one, folder))))
        for one in at_work(services.store.sessions.stored(None))
        if getattr(state_of(services, one).folding, setting) != value and not one.figures.parent_id
    ]
    why = f"another project's settings, or the agent's own, decide the {setting}"
    return f"This does not reach {', '.join(apart)}, where {why}." if apart else None


def short_count(count: int) -> str:
    if abs(count) < 1000:
        return str(count)
    return f"{count / 1e3:.1f}k" if abs(count) < 999_950 else f"{count / 1e6:.1f}M"


def _name_of(session: StoredSession) -> str:
    figures = session.figures
    if figures.title:
        return f"“{shortened(figures.title, _NAME_CHARACTERS)}”"
    return figures.agent or "an untitled session"


def _place_of(session: StoredSession, folder: str) -> str | None:
    """Where a session works, if that is in a project below the folder."""
    is_below = session.project != folder
    return f"in {PurePath(session.project).relative_to(folder)}" if is_below else None
