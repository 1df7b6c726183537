"""Sends the host `statusChanged`, once for each change."""

from contextlib import suppress
from functools import partial

from turnfold_core.folding.writer import FormWriter
from turnfold_core.handoff.services import Services
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import Status, UserError
from turnfold_core.runtime.background import Chores
from turnfold_core.usage import status
from turnfold_core.usage.ledger import Ledger
from turnfold_core.usage.recorder import Recorder
from turnfold_core.usage.session_state import WriterHealth

_SPACING_SECONDS = 0.1  # in a burst of requests, nobody could read each status


class Announcer:
    """A `watching` engine serves no agent, and reports on the whole project."""

    def __init__(
        self,
        services: Services,
        sessions: OpenSessions,
        ledger: Ledger,
        recorder: Recorder,
        writer: FormWriter,
        *,
        watching: bool,
    ) -> None:
        self._services = services
        self._sessions = sessions
        self._ledger = ledger
        self._recorder = recorder
        self._writer = writer
        self._watching = watching
        self._unsent = Chores(_SPACING_SECONDS)
        self._due: set[str | None] = set()
        self._announced: Status | None = None
        self._store_version: tuple[int, int] | None = None

    def status(self, session_id: str | None) -> Status:
        self._record()
        own_writer = None if self._watching else self._writer_state()
        return status.report(self._services, session_id, own_writer)

    def announce(self, session_id: str | None) -> None:
        if session_id is None and not self._watching:
            session_id = next((opened.session.id for opened in self._sessions.all()[-1:]), None)
        if session_id not in self._due:
            self._due.add(session_id)
            self._unsent.add(partial(self._send, session_id))

    def flush(self) -> None:
        """Records the figures that are waiting, and announces them."""
        self._record()
        self._unsent.run()

    def check_other_processes(self) -> None:
        with suppress(UserError):
            seen, self._store_version = self._store_version, self._services.store.sessions.version()
            # "Working" lapses by itself when the sidecar that was at work has been killed.
            may_lapse = self._announced and self._announced.compress.working
            if seen != self._store_version or may_lapse:
                self.announce(None)

    def _record(self) -> None:
        self._ledger.flush()
        self._recorder.flush()

    def _writer_state(self) -> WriterHealth:
        return WriterHealth(self._writer.problem, self._writer.failure, self._writer.is_working)

    def _send(self, session_id: str | None) -> None:
        opened = None if session_id is None else self._sessions.get(session_id)
        try:
            if opened and opened.latest:
                self._recorder.writer(opened.session, self._writer_state())
            current = self.status(session_id)
        finally:
            self._due.discard(session_id)
        if current != self._announced:
            self._announced = current
            if session_id is not None and not self._watching:
                self._services.store.sessions.save_line(session_id, current.line)
            self._services.callbacks.status_changed(current)
