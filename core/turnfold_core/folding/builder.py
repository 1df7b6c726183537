"""Builds the views that the strategies and the fitting ask for."""

from collections.abc import Sequence
from dataclasses import replace

from turnfold_core.conversation.message import Role, awaits_result, digest
from turnfold_core.folding.notes.account import Account, fitted, written
from turnfold_core.folding.notes.entry import Entry, Rank, Tag
from turnfold_core.folding.notes.steps import entries_of, uses_in
from turnfold_core.folding.planner_inputs import Inputs
from turnfold_core.folding.spans import gaps, open_spans
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view.apply import apply, form_message
from turnfold_core.view.frame import Form
from turnfold_core.view.view import CLEARING, Fold, Insert, View

FRAME_TOKENS = 40

_BY_MODEL = "(Another model's notes on this turn, which may have errors.)"
_CAME_BEFORE = "(These steps came before the tool calls that stand above.)"
_MAY_BE_CLEARED = "(The results of older calls above may have been cleared.)"


class Builder:
    """For one request. It keeps only what is slow to work out."""

    def __init__(self, request: Request, inputs: Inputs) -> None:
        self.request, self.inputs = request, inputs
        self._account = Account(request, with_thoughts=not inputs.refuses_stale_thinking)

    def as_sent(self, view: View, earlier: View) -> View:
        """Adds the way to recall, and marks the thinking that the change has made stale."""
        request = self.request
        if view.folds and view.recall != self.inputs.recall:
            view = replace(view, recall=self.inputs.recall)
        change = view.first_change(earlier)
        if change is not None and change <= request.last_reply:
            view = view.with_stale(range(change, len(request.messages)))
        if view.stale and self.inputs.refuses_stale_thinking and not view.drops_stale:
            view = replace(view, drops_stale=True)
        return view

    def size(self, view: View, earlier: View) -> int:
        return apply(self.as_sent(view, earlier), self.request).tokens

    def extended(
        self, view: View, spans: Sequence[range], budget: int, *, is_per_span: bool = False
    ) -> View:
        """With a form in place of each of `spans`. `view` itself where none of them would help.

        The `budget` is for all of them together. If `is_per_span`, it is for each one's calls and
        output instead.
        """
        kept = [fold for fold in view.folds if fold.at is None and fold.form.is_complete]
        # Forms from store version 1 are written again, under the preface that explains new ones.
        older = [fold for fold in view.folds if not fold.form.is_complete]
        paid = {fold.span: fold.form for fold in older if fold.form.model != BUILTIN}
        every = sorted([*spans, *(fold.span for fold in older)], key=lambda span: span.start)
        notes = [paid.get(s) or self.inputs.notes.get(self.request.span_key(s)) for s in every]
        accounts = [self._entries(span, note) for span, note in zip(every, notes, strict=True)]
        if is_per_span:
            accounts = [fitted([entries], budget, Rank.ACTION)[0] for entries in accounts]
        else:
            accounts = fitted(accounts, budget)
        folds = self._smaller(every, accounts, [note.model if note else BUILTIN for note in notes])
        if not any(fold.span in spans for fold in folds):
            return view
        return _in_place(view, [*kept, *folds])

    def merged(self, view: View, cut: int, budget: int, up_to: Rank = Rank.REPLY) -> View:
        """Everything before `cut`, written afresh: notes on notes would lose more each time."""
        spans = open_spans(self.request, range(cut))
        accounts = fitted([self._account.entries(span) for span in spans], budget, up_to)
        return _in_place(view, self._smaller(spans, accounts, [BUILTIN] * len(spans)))

    def may_gain(self, span: range) -> bool:
        """False for a span that is nearly all talk, which a form would have to quote whole."""
        return estimated_form(self.request, span) + FRAME_TOKENS < self.request.size(span)

    def clearable_size(self, step: range) -> int:
        messages = self.request[step]
        is_clearable = any(use.is_repeatable for use in uses_in(messages))
        return sum(m.tokens - m.user_tokens for m in messages if m.answers and is_clearable)

    def lasting_size(self, span: range) -> int:
        """What no budget takes out of a span's account."""
        return sum(e.tokens for e in self._account.entries(span) if e.rank >= Rank.LASTING)

    def mid_turn(self, view: View, cut: int, budget: int) -> View:
        """Shrinks what lies before `cut`, and edits nothing that reasoning is bound to.

        Anthropic is asked to clear the old results. OpenAI lets whole items be deleted.
        """
        at = self._end()
        if at is None or cut <= view.folded_to:
            return view
        if self.inputs.refuses_stale_thinking:
            return self._cleared(view, cut, at)
        start = max(view.folded_to, self.request.turns[-1].start)
        spans = open_spans(self.request, range(start, cut))
        accounts = fitted([self._account.entries(span) for span in spans], budget)
        headed = [[Entry(_CAME_BEFORE, Rank.LASTING), *entries] for entries in accounts]
        folds = self._smaller(spans, headed, [BUILTIN] * len(spans))
        return replace(view, folds=(*view.folds, *(fold._replace(at=at) for fold in folds)))

    def can_clear(self, view: View) -> bool:
        return CLEARING not in view.refused and self.request.api.can_clear(self.request.body)

    def with_rereads(self, view: View, start: int) -> View:
        """Quotes the folded text that results from `start` on point to as unchanged."""
        request, inserts = self.request, list(view.inserts)
        for step in request.steps(range(start, len(request.messages))):
            for use in uses_in(request[step]):
                found = use.is_unchanged and self._account.earlier_read(step, use.call)
                if not found or not any(found[0].start in fold.span for fold in view.folds):
                    continue
                (text,) = written([found[1]])
                shown = [*(i.text for i in inserts), *(n for f in view.folds for n in f.form.notes)]
                if not any(text in one for one in shown) and (at := self._end()) is not None:
                    inserts.append(Insert(at, text))
        return view if len(inserts) == len(view.inserts) else replace(view, inserts=tuple(inserts))

    def _cleared(self, view: View, cut: int, at: int) -> View:
        """The provider clears from the start of the request, so every gap is covered."""
        request, folds, kept_tools = self.request, list(view.folds), set(view.kept_tools)
        if not self.can_clear(view):
            return view
        spans = list(gaps(range(cut), (fold.span for fold in view.folds)))
        uses = {s: uses_in(request[s]) for span in spans for s in request.steps(span)}
        kept_tools |= {u.call.name for some in uses.values() for u in some if not u.is_repeatable}
        for span in spans:
            steps = request.steps(span)
            cleared = [u for s in steps for u in uses[s] if u.call.name not in kept_tools]
            if cleared:
                entries = [Entry(_MAY_BE_CLEARED, Rank.LASTING), *self._account.lost(span, cleared)]
                folds.append(Fold(span, self._form(span, entries, BUILTIN), at, is_cleared=True))
        if len(folds) == len(view.folds):
            return view
        return replace(view, folds=_in_order(folds), kept_tools=frozenset(kept_tools))

    def _end(self) -> int | None:
        """Where text can be added to the request. Nowhere while a call waits for its result."""
        request = self.request
        reply = request.messages[request.replies[-1] :] if request.replies else []
        if request.api.can_clear(request.body) and awaits_result(reply):
            return None
        at = len(request.messages)
        while at and request.messages[at - 1].state:
            at -= 1
        return at if at and request.messages[at - 1].role in (Role.USER, Role.TOOL) else None

    def _entries(self, span: range, note: Form | None) -> list[Entry]:
        """A model's note replaces all that it can: not the user's words, nor what must stay."""
        entries = self._account.entries(span)
        if not note:
            return entries
        kept = [e for e in entries if e.rank >= Rank.LASTING or e.is_report or e.if_named]
        text = "\n".join([_BY_MODEL, *filter(None, note.notes)])
        return [*kept, Entry(text, Rank.LASTING, Tag.NOTE)]

    def _smaller(
        self, spans: Sequence[range], accounts: Sequence[list[Entry]], models: Sequence[str]
    ) -> list[Fold]:
        """The folds whose forms are smaller than their spans."""
        request = self.request
        forms = map(self._form, spans, accounts, models)
        folds = (Fold(span, form) for span, form in zip(spans, forms, strict=True))
        return [f for f in folds if form_message(f, request).tokens < request.size(f.span)]

    def _form(self, span: range, entries: Sequence[Entry], model: str) -> Form:
        pieces = written(entries)
        return Form(self.request.span_key(span) + digest(*pieces).hex()[:16], pieces, model)


def estimated_form(request: Request, span: range) -> int:
    """A low estimate of the tokens of a span's form, without writing it."""
    entries = (entry for step in request.steps(span) for entry in entries_of(request[step]))
    return sum(len(entry.text) for entry in entries if not entry.may_repeat) // 4


def _in_place(view: View, folds: Sequence[Fold]) -> View:
    """Drops the text that was added in mid-turn to spare reasoning, which is now stale anyway."""
    return replace(view, folds=_in_order(folds), inserts=(), kept_tools=frozenset())


def _in_order(folds: Sequence[Fold]) -> tuple[Fold, ...]:
    return tuple(sorted(folds, key=lambda fold: fold.span.start))
