"""The folds that one request allows, each with what it would gain. Others choose among them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from turnfold_core.conversation import tokens
from turnfold_core.conversation.message import Role
from turnfold_core.folding import forms, retention
from turnfold_core.folding.activity import UNUSED
from turnfold_core.folding.inventory import Inventory
from turnfold_core.formats.edits import Edit
from turnfold_core.view.apply import apply
from turnfold_core.view.results import Located, located, located_in
from turnfold_core.view.view import Fold, Place, Shape, View

# In tokens.
_SMALLEST_GAIN = 50
_LARGE_EDIT = 200  # a smaller one costs little more than the notice of it


class Offer(NamedTuple):
    fold: Fold
    gain: int  # in tokens
    results: Sequence[Located]  # those that it takes from the model


class Offers(Inventory):
    """Each method lists the offers of one kind, for a view that they would be added to."""

    def shortenings(self, results: Iterable[Located]) -> Iterator[Offer]:
        for one in results:
            form, size = self.short_form(one)
            if (gain := one.use.tokens - size) >= _SMALLEST_GAIN:
                yield Offer(forms.shortened(one, form), gain, [one])

    def finished(self, view: View, within: range) -> list[Offer]:
        """All that a built-in fold takes from a stretch that the agent has finished with."""
        results = (one for one in self.whole(view) if one.place.at in within)
        shortenings = self.shortenings(one for one in results if not self.stays(one))
        return [*shortenings, *self._restorations(view, within), *self._whole_steps(view, within)]

    def deletions(self, view: View) -> Iterator[Offer]:
        """Leaves out steps of the turn in progress, which OpenAI's bound reasoning survives."""
        request, anchor = self.request, self.anchor
        for step in self.open_steps(view, request.turns[-1]) if anchor else ():
            results = located_in(request, step)
            if not anchor or not all(self._may_be_deleted(one, view) for one in results):
                continue
            texts = [self.kept_of(one) for one in results]
            fold = forms.deleted(request, step, texts, anchor, self.inputs.recall)
            if not fold.remarks and (gain := self._gain(fold)) >= _LARGE_EDIT:
                yield Offer(fold, gain, results)

    def notes(self, view: View, turns: Iterable[range]) -> Iterator[Offer]:
        """Puts a model's notes in place of those of `turns` that have one."""
        request = self.request
        for turn in turns:
            if note := self.inputs.notes.get(request.span_key(turn)):
                fold = forms.noted(request, turn, note, self._beside_note(turn), self.inputs.recall)
                inside = [one for one in view.folds if one.span.start in turn]
                if (gain := self._gain(fold) - sum(map(self._gain, inside))) > 0:
                    yield Offer(fold, gain, located(request, turn))

    def open_steps(self, view: View, within: range) -> Iterator[range]:
        """The steps with calls that can go whole, and that carry no other fold's form."""
        if Edit.STEPS in view.refused:
            return
        taken = {fold.anchor.at for fold in view.folds if fold.anchor} | view.removed
        for step in dict.fromkeys(one.step for one in self.results if one.step.start in within):
            if taken.isdisjoint(step) and self.is_removable(step):
                yield step

    def as_sent(self, view: View, earlier: View) -> View:
        """Marks the thinking that the change has made stale."""
        request, change = self.request, view.first_change(earlier)
        if change is not None and change <= request.last_reply:
            view = view.with_stale(range(change, len(request.messages)))
        if view.stale and self.inputs.refuses_stale_thinking and not view.drops_stale:
            view = replace(view, drops_stale=True)
        return view

    def size(self, view: View, earlier: View) -> int:
        return apply(self.as_sent(view, earlier), self.request).tokens

    def _restorations(self, view: View, within: range) -> Iterator[Offer]:
        for place in view.rereads:
            shown = view.by_result.get(place)
            if shown and shown.shape is Shape.RESTORED and place.at in within:
                fold = forms.unrestored(pointer := self._by_place[place])
                if fold != shown and place.at < self.unread_from:
                    yield Offer(fold, tokens.count(shown.form) - tokens.count(fold.form), [pointer])

    def _whole_steps(self, view: View, within: range) -> Iterator[Offer]:
        """Leaves out the steps whose bulk is not in a result, and can be had again from the files.

        Those are large edits to code, and reads of an image that follows in the user's role.
        """
        request, turn = self.request, self.request.turns[-1]
        bulky = {
            step
            for _, step, use in self.results
            if use.is_confirmed_edit or (use.is_lookup and request.messages[step[-1]].is_tool_media)
        }
        # With a fixed budget, Claude stops thinking in a turn whose first step has none. The latest
        # steps are in use, and would hold back the run that they end.
        replies = [at for at in request.replies if at in turn]
        spared = {*replies[:1], *replies[-UNUSED:]}
        steps = [
            step
            for step in (self.open_steps(view, within) if bulky else ())
            if step in bulky and spared.isdisjoint(step) and self._is_in_files(step)
        ]
        runs = [run for run in forms.runs_of(request, steps) if request.size(run) >= _LARGE_EDIT]
        unsent = view.removed.union(*runs)
        for run in runs:
            fold = forms.omission(request, run, unsent, self.inputs.recall, keeps_words=True)
            if fold and (gain := self._gain(fold)) >= _SMALLEST_GAIN:
                yield Offer(fold, gain, located(request, fold.span))

    def _is_in_files(self, step: range) -> bool:
        has_image = self.request.messages[step[-1]].is_tool_media
        return all(
            (one.use.is_confirmed_edit or (has_image and one.use.is_lookup))
            and not self.needs_its_step(one)
            for one in located_in(self.request, step)
        )

    def _may_be_deleted(self, one: Located, view: View) -> bool:
        if one.use.edited_paths:
            return one.use.is_confirmed_edit and not retention.writes_prose(one.use)
        return not view.hides(one.place) and one.use.is_editable and not self.stays(one)

    def _beside_note(self, turn: range) -> list[int]:
        """The user's words and what lasts stay. So does the reply, after those or if it is last."""
        request, steps = self.request, self.request.steps(turn)
        kept = [
            step
            for step in steps
            if any(m.user_tokens and not m.is_tool_media for m in request[step])
            or any(
                self.needs_its_step(one) or not self.may_change(one)
                for one in located_in(request, step)
            )
        ]
        has_calls = any(message.calls for step in kept for message in request[step])
        is_reply = request.messages[turn.stop - 1].role is Role.ASSISTANT
        if is_reply and (has_calls or turn.stop >= request.turns[-1].start):
            kept.append(steps[-1])
        return sorted({at for step in kept for at in step})

    def _gain(self, fold: Fold) -> int:
        messages = self.request.messages
        taken = sum(messages[at].tokens for at in fold.removed if not messages[at].state)
        taken += self._by_place[fold.result].use.tokens if fold.result else 0
        added = [fold.form, *(messages[at].text for at in fold.remarks)]
        return taken - sum(map(tokens.count, added))

    @cached_property
    def _by_place(self) -> dict[Place, Located]:
        return {one.place: one for one in self.results}


def with_folds(view: View, folds: Iterable[Fold]) -> View:
    """`view` with more folds, and without those that they replace."""
    if not (new := list(folds)):
        return view
    gone = {at for fold in new for at in fold.removed}
    covered = {at for fold in new if not fold.result for at in fold.span}
    rewritten = {fold.result for fold in new if fold.result and not fold.anchor}

    def is_replaced(fold: Fold) -> bool:
        if fold.result:
            return fold.result in rewritten or fold.result.at in gone
        return fold.span.start in covered

    kept = (fold for fold in view.folds if not is_replaced(fold))
    added = (fold for fold in new if not (fold.result and fold.result.at in gone))
    return replace(view, folds=(*kept, *added))
