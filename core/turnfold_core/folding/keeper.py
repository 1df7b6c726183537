"""Stores a view before its request goes out, with its spans and the originals that they replace."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary, ref

from turnfold_core.conversation import tokens
from turnfold_core.folding import forms
from turnfold_core.folding.session_file import built_in_entry, note_in
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.hosts.calls import ToolUse
from turnfold_core.protocol import Entry, Span
from turnfold_core.runtime.masking import mask
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.store.originals import Original
from turnfold_core.view import places, transcript
from turnfold_core.view.results import located, located_in
from turnfold_core.view.view import Fold, View

HEAVY_TOKENS = 200_000  # folding this many at once would hold the event loop for about 50 ms


@dataclass
class _Stored:
    """What this process has stored for a session."""

    view: ref[View] | None = None  # the last one; weak, since its memos hold a whole history
    span_ids: set[str] = field(default_factory=set)


class Keeper:
    def __init__(self, services: Services, *, keeps_originals: bool) -> None:
        self._services = services
        self._keeps_originals = keeps_originals
        self._stored: WeakKeyDictionary[Session, _Stored] = WeakKeyDictionary()

    async def keep(self, received: Received, request: Request, view: View, earlier: View) -> None:
        """Stores a view that has changed, or that this session lacks after a fork or expiry."""
        if view is earlier and not view.folds:
            return
        session, store = received.session, self._services.store
        stored = self._stored_for(session)
        is_last = stored.view and stored.view() is view
        if view is earlier and (is_last or stored.span_ids.issuperset(view.span_ids)):
            stored.view = ref(view)
            return
        # The view's key leaves out the newest messages, which some hosts send differently later.
        # Where thinking is bound to its history they cannot, and each branch needs its own view.
        length = len(request.messages) if view.drops_stale else request.last_reply + 1
        new = [fold for fold in view.spans if fold.id not in stored.span_ids]

        def write() -> list[Span]:
            store.views.save(session.id, request, max(length, view.reach, earlier.reach), view)
            return self._write_spans(session, request, new)

        size = sum(request.size(span) for span in {fold.span for fold in new})
        self._report(session, await store.database.commit(write, off_loop=size > HEAVY_TOKENS))
        stored.view = ref(view)
        stored.span_ids.update(view.span_ids)

    def keep_spans(self, session: Session, request: Request, view: View) -> None:
        """Stores the spans of a view that has not been sent yet."""
        known = self._stored_for(session).span_ids
        new = [fold for fold in view.spans if fold.id not in known]
        self._report(session, self._write_spans(session, request, new))

    def restore(self, session_id: str, entries: Iterable[Entry]) -> int:
        notes = [note for entry in entries if (note := note_in(entry))]
        self._services.store.views.add_notes(session_id, [note for note in notes if note.text])
        return len(notes)

    def _stored_for(self, session: Session) -> _Stored:
        """Any process may have expired the session meanwhile, and taken its originals."""
        stored = self._stored.get(session)
        if not stored or (stored.view and not self._services.store.views.has_any(session.id)):
            stored = self._stored[session] = _Stored()
        return stored

    def _write_spans(self, session: Session, request: Request, folds: Sequence[Fold]) -> list[Span]:
        """Gives back those that the session did not have."""
        if not folds:
            return []
        store = self._services.store
        if self._keeps_originals:
            originals = [one for fold in folds for one in _originals(request, fold)]
            store.originals.keep(session.id, request, originals)
        return store.views.add_spans(session.id, [_listed(request, fold) for fold in folds])

    def _report(self, session: Session, added: list[Span]) -> None:
        """A model's note has had its entry already, with the usage."""
        for span in added:
            if span.model == BUILTIN:
                self._services.callbacks.entry_added(built_in_entry(session.id, span.id))


def _originals(request: Request, fold: Fold) -> Iterator[Original]:
    if use := _result_of(request, fold):
        yield _of_result(use, fold.span)
        return
    for part, step in enumerate(request.steps(fold.span)):
        uses = [one.use for one in located_in(request, step)]
        yield from (_of_result(use, step) for use in uses if forms.id_of(use) in fold.form)
        calls = "; ".join(use.description for use in uses)
        yield Original(fold.id, calls, step.stop, partial(transcript.exact, request[step]), part)


def _of_result(use: ToolUse, span: range) -> Original:
    return Original(forms.id_of(use), use.description, span.stop, lambda: use.result.text)


def _listed(request: Request, fold: Fold) -> Span:
    """The span as `listSpans` gives it."""
    use, after = _result_of(request, fold), tokens.count(fold.form)
    turn, place = places.in_words(request, request.step_at(fold.span.start) if use else fold.span)
    return Span(
        id=fold.id,
        form=mask(fold.form),
        tokens_before=use.tokens if use else request.size(fold.span),
        tokens_after=after + sum(request.messages[at].tokens for at in fold.kept),
        model=fold.model or BUILTIN,
        turn=turn,
        place=f"{place}: {places.printable_words(use.description)}" if use else place,
        prompt=places.first_words(request[request.turns[turn - 1]]),
    )


def _result_of(request: Request, fold: Fold) -> ToolUse | None:
    step = request.step_at(fold.result.at) if fold.result else range(0)
    return next((one.use for one in located(request, step) if one.place == fold.result), None)
