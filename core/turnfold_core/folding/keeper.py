"""Stores a view before its request goes out, with its forms and the originals that they replace."""

from collections.abc import Iterable
from functools import partial
from weakref import WeakKeyDictionary

from turnfold_core.folding.session_file import entry_for, form_in
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.protocol import Entry
from turnfold_core.runtime.masking import mask
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.store.views import Shown
from turnfold_core.view import transcript
from turnfold_core.view.apply import forms_of, size_left
from turnfold_core.view.frame import Form
from turnfold_core.view.view import Fold, View

HEAVY_TOKENS = 200_000  # folding this many at once would hold the event loop for about 50 ms


class Keeper:
    def __init__(self, services: Services, *, keeps_originals: bool) -> None:
        self._services = services
        self._keeps_originals = keeps_originals
        self._kept: WeakKeyDictionary[Session, set[str]] = WeakKeyDictionary()  # forms' keys

    async def keep(self, received: Received, request: Request, view: View, earlier: View) -> None:
        """An unchanged view is stored too if this session lacks it, as after a fork or expiry."""
        session, store = received.session, self._services.store
        kept = self._kept_for(session)
        keys = {fold.form.key for fold in view.folds}
        if view is earlier and keys <= kept:
            return
        # The view's key leaves out the newest messages, which some hosts send differently later.
        # Where thinking is bound to its history they cannot, and each branch needs its own view.
        length = len(request.messages) if view.drops_stale else request.last_reply + 1

        def write() -> list[Form]:
            store.views.save(session.id, request, max(length, view.reach, earlier.reach), view)
            return self._write_forms(session, request, view, kept)

        size = sum(request.size(fold.span) for fold in view.folds if fold.form.key not in kept)
        self._report(session, await store.database.commit(write, off_loop=size > HEAVY_TOKENS))
        kept |= keys

    def keep_forms(self, session: Session, request: Request, view: View) -> None:
        """For a view that has not been sent yet."""
        self._report(session, self._write_forms(session, request, view, self._kept_for(session)))

    def restore(self, session_id: str, entries: Iterable[Entry]) -> int:
        forms = [form for entry in entries if (form := form_in(entry))]
        self._services.store.views.add_forms(session_id, [form for form in forms if form.notes])
        return len(forms)

    def _kept_for(self, session: Session) -> set[str]:
        """Any process may have expired the session meanwhile, and taken its originals."""
        kept = self._kept.setdefault(session, set())
        if kept and not self._services.store.views.has_any(session.id):
            kept.clear()
        return kept

    def _write_forms(
        self, session: Session, request: Request, view: View, kept: set[str]
    ) -> list[Form]:
        store = self._services.store
        messages = zip(view.folds, forms_of(view, request), strict=True)
        new = [(fold, message) for fold, message in messages if fold.form.key not in kept]
        if not new:
            return []
        added = store.views.add_forms(session.id, [fold.form for fold, _ in new])
        shown = [
            Shown(
                fold.form,
                mask(message.text),
                request.size(fold.span),
                message.tokens + size_left(view, fold, request),
                self._archive(session, request, fold),
            )
            for fold, message in new
        ]
        store.views.show(session.id, shown)
        return added

    def _report(self, session: Session, added: list[Form]) -> None:
        """A model's note has had its entry already, with the usage."""
        for form in added:
            if form.model == BUILTIN:
                self._services.callbacks.entry_added(entry_for(session.id, form))

    def _archive(self, session: Session, request: Request, fold: Fold) -> list[str]:
        if not self._keeps_originals:
            return []
        steps = [(request.span_key(step)[:16], request[step]) for step in request.steps(fold.span)]
        texts = {key: partial(transcript.exact, messages) for key, messages in steps}
        self._services.store.originals.add(session.id, fold.form.id, texts)
        return [key for key, _ in steps]
