"""How a status is put in words."""

from pathlib import PurePath

from turnfold_core.handoff.services import Services
from turnfold_core.store.sessions import TITLE, StoredSession
from turnfold_core.usage.session_order import at_work
from turnfold_core.usage.session_state import state_of
from turnfold_core.view.places import shortened

_NAME_CHARACTERS = 24


def name_of(session: StoredSession) -> str:
    return f"“{shortened(session.figures.prompts.get(TITLE) or session.id, _NAME_CHARACTERS)}”"


def place_of(session: StoredSession, folder: str) -> str | None:
    """Where a session works, if that is in a project below the folder."""
    is_below = session.project != folder
    return f"in {PurePath(session.project).relative_to(folder)}" if is_below else None


def not_reached(services: Services, setting: str, value: str | None) -> str | None:
    """Names the sessions at work that do not follow a `compress` setting to its new value."""
    folder = services.store.database.project
    apart = [
        " ".join(filter(None, (name_of(one), place_of(one, folder))))
        for one in at_work(services.store.sessions.stored(None))
        if getattr(state_of(services, one).folding, setting) != value and not one.figures.parent_id
    ]
    why = f"another project's settings, or the agent's own, decide the {setting}"
    return f"This does not reach {', '.join(apart)}, where {why}." if apart else None
