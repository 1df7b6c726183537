"""What holds for a session now, whatever held for its last request, as any process can tell."""

import time
from typing import NamedTuple

from turnfold_core.handoff.reasons import DISABLED, NET_LOSS, OFF, PAUSED
from turnfold_core.handoff.services import Services
from turnfold_core.store.sessions import Figures, StoredSession
from turnfold_core.usage import session_settings
from turnfold_core.usage.session_settings import Folding

_WAS_OFF = "compression was off for the last request, and is on for the next"
_LAPSED = {OFF: _WAS_OFF, DISABLED: _WAS_OFF, PAUSED: "folding resumes with the next request"}


class WriterHealth(NamedTuple):
    """How the compression model is doing."""

    problem: str | None = None  # why it cannot be called
    failure: str | None = None  # how its last call failed
    is_working: bool = False


class SessionState(NamedTuple):
    folding: Folding
    is_paused: bool
    writer: WriterHealth
    settings_problem: str | None = None

    @property
    def obstacle(self) -> str | None:
        """What keeps the next request from being folded."""
        return self.folding.why_off or (PAUSED if self.is_paused else self.writer.problem)

    def reason(self, figures: Figures) -> str | None:
        """Why nothing is being folded."""
        return self.obstacle or _LAPSED.get(figures.reason or "", figures.reason)

    def warning(self, figures: Figures) -> str | None:
        """What the user should know. A warning that came of being off lapses once it is on."""
        has_lapsed = figures.reason in (OFF, DISABLED) and not self.folding.why_off
        warnings = (
            None if has_lapsed else figures.warning,
            self.writer.problem or self.writer.failure,
            self.settings_problem,
            NET_LOSS if figures.has_net_loss and not self.obstacle else None,
        )
        return next(filter(None, warnings), None)


def state_of(services: Services, session: StoredSession) -> SessionState:
    """Reads the session's own record, with its own project's files and pauses as they now stand."""
    figures = session.figures
    files = services.settings.shared_in(session.project)
    folding = session_settings.brought_up_to_date(figures.settings, files)
    pauses = services.store.pauses.covering(session.project, session.id, figures.parent_id)
    writer = WriterHealth()
    if not folding.why_off and folding.model == figures.compress_model:
        is_working = figures.working_until > time.time()
        writer = WriterHealth(figures.compress_problem, figures.compress_failure, is_working)
    return SessionState(folding, bool(pauses), writer, next(iter(files.problems), None))
