"""One compaction: what goes to the provider or the summary model, and the checkpoint it makes."""

import secrets
from dataclasses import dataclass, field, replace
from functools import cached_property

from turnfold_core.compaction import replay, restating, summary, wrapping
from turnfold_core.compaction.checkpoint import Checkpoint, Kind, Label, Owner, joined_keys
from turnfold_core.compaction.checkpoints import Replayed
from turnfold_core.compaction.cut import answered_length
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.message import Attachment, Message, user_texts
from turnfold_core.formats import anthropic_compaction
from turnfold_core.formats.compaction import stored
from turnfold_core.formats.request import Request
from turnfold_core.models.caller import Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Usage
from turnfold_core.runtime.masking import mask
from turnfold_core.view.apply import apply, without_reasoning
from turnfold_core.view.clearing import cleared_calls
from turnfold_core.view.view import View


@dataclass(frozen=True)
class Compacted:
    kind: Kind
    model: str
    usage: Usage
    notes: str | None = None  # none where the provider's result cannot be read
    window: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    payer: Payer
    endpoint: Endpoint
    instructions: str | None
    history: Request
    length: int  # how many of its messages the host gives up
    replayed: Replayed  # the history with the previous checkpoint in place
    view: View

    @property
    def previous(self) -> Checkpoint | None:
        return self.replayed.place.checkpoint if self.replayed.place else None

    @property
    def previous_texts(self) -> list[str]:
        return self.previous.user_texts if self.previous else []

    @property
    def previous_notes(self) -> str:
        return self.previous.notes if self.previous else ""

    @cached_property
    def fresh(self) -> Conversation:
        """What is given up, less what the previous summary stands for."""
        place, api = self.replayed.place, self.history.api
        if not place:
            return Conversation(self.history.messages[: self.length], 0)
        if self.length <= place.covered_end:
            return Conversation([], 0)
        before = [m for m in place.before if m.key not in place.checkpoint.history_keys]
        missing = [api.read(Item.of(api.says(text))) for text in place.missing_prompts()]
        remainder = place.remainder if (place.summary_at or 0) >= 0 else ()
        later = self.history.messages[place.covered_end : self.length]
        return Conversation([*before, *missing, *remainder, *later], 0)

    @cached_property
    def user_texts(self) -> list[str]:
        return [*self.previous_texts, *user_texts(self.fresh.messages)]

    @cached_property
    def cut(self) -> int:
        """Where the kept messages begin in the replayed request."""
        messages = self.replayed.request.messages
        kept = [message.key for message in self.history.messages[self.length :] if message.key]
        at = len(messages)
        while kept and at > 1:
            at -= 1
            if messages[at].key == kept[-1]:
                kept.pop()
        # The first kept reply's reasoning has no key. Nor has a setting, which is given up.
        while at > 1 and not messages[at - 1].key and not messages[at - 1].state:
            at -= 1
        return at

    @cached_property
    def given_up(self) -> Request:
        """The messages before the cut, as Claude last read them.

        A form that reaches past the cut goes whole, since its span's messages might not fit.
        """
        source, view = self.replayed.request, self.view
        folds = [fold for fold in view.folds if fold.span.start < self.cut]
        end = max([self.cut, *(fold.span.stop for fold in folds)])
        # A form that stands in a kept result stays there, with the messages that the host keeps.
        folds = [f._replace(form="", anchor=None) if f.reach > end else f for f in folds]
        view = replace(view, folds=tuple(folds), rereads=())
        sent = apply(view, source.with_messages(source.messages[:end]))
        if not self._has_late_folds:
            return sent
        # The server clears nothing beside a compaction. Doing it here makes all thinking stale.
        calls = cleared_calls(sent.messages)
        messages = [
            anthropic_compaction.with_results_cleared(sent.api, m, calls) for m in sent.messages
        ]
        return sent.with_messages(without_reasoning(sent.api, messages))

    @property
    def _has_late_folds(self) -> bool:
        return any(place.at < self.cut for place in self.view.cleared)

    def answered(self) -> Request:
        """The replayed request up to any open call, not yet folded."""
        source = self.replayed.request
        return source.with_messages(source.messages[: answered_length(source)])

    def builtin_notes(self) -> str:
        return summary.without_model(self.fresh, self.previous_notes, len(self.previous_texts))

    def checkpoint(self, outcome: Compacted) -> Checkpoint:
        history, previous = self.history, self.previous
        known = history.messages[: answered_length(history)]
        notes, serial = mask(outcome.notes or self.builtin_notes()), secrets.token_hex(6)
        attachments = (previous.attachments if previous else 0) + sum(
            type(part) is Attachment for m in self.fresh.messages for part in m.user_parts()
        )
        if is_signed := outcome.kind == "anthropic":
            text, phrase_hash = notes, wrapping.phrase_hash(notes)
        else:
            text = summary.compose(serial, self.user_texts, notes, attachments)
            phrase_hash = wrapping.phrase_hash(serial)
        state = replay.state_in(self._still_applying()) if is_signed else []
        return Checkpoint(
            id=Label.of(joined_keys(known[: self.length]), phrase_hash, serial).id,
            kind=outcome.kind,
            owner=Owner.of(self.endpoint),
            summary=text,
            notes=notes,
            user_texts=self.user_texts,
            attachments=attachments,
            window=outcome.window,
            state=[stored(history.api, message) for message in state],
            history=joined_keys(known).hex(),
            kept_prompts=[m.text.strip() for m in known[self.length :] if m.is_prompt and m.text],
            kept_thinking_holds=is_signed and self._kept_follow_unchanged(),
            restated_tokens=restating.room_in(self.endpoint.context_window, 1 / 4) * is_signed,
        )

    def _still_applying(self) -> list[Message]:
        """All that was replayed, restated system messages included, less what the host keeps."""
        kept = {message.key for message in self.history.messages[self.length :]}
        return [message for message in self.replayed.request.messages if message.key not in kept]

    def _kept_follow_unchanged(self) -> bool:
        kept = self.history.messages[self.length :]
        kept = kept[len(replay.leading_settings(kept)) :]
        given_up = self.given_up.messages
        sent = apply(self.view, self.replayed.request).messages
        # Tool results are the user's messages too, and one role on both sides would be merged.
        sides = {message.item.value()["role"] for message in (given_up[-1], *kept[:1])}
        is_unchanged = not self._has_late_folds and list(sent[len(given_up) :]) == list(kept)
        return not kept or (len(sides) == 2 and is_unchanged)
