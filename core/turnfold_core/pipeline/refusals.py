"""Gives a refused request one retry, and learns from how that goes.

A retry is an experiment. remedies.py chooses it, and nothing is learnt until it has been served.
If it is refused too, its view is withdrawn, so an error of the host's own costs no fold and no
thinking.
"""

import re
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.folding.compression import Compression
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.errors import Cause, Complaint
from turnfold_core.formats.request import Request
from turnfold_core.handoff.outcome import Outcome
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.retry import Retry
from turnfold_core.models.lessons import Lesson
from turnfold_core.pipeline import remedies
from turnfold_core.pipeline.endings import Endings
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.pipeline.remedies import Remedy
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import (
    OnResponseParams,
    OnResponseResult,
    Target,
    TransformRequestParams,
)
from turnfold_core.view.view import View

_REFUSALS = (400, 413, 422)
_DISGUISES = (404, 500, 502)  # under which gateways and local servers pass on a refusal
_UNMISTAKABLE = (Cause.STALE_THINKING, Cause.OVERFLOW, Cause.PAIRING)

# Positions and request ids differ between two refusals that have one cause.
_INCIDENTAL = re.compile(r"[\w-]*\d[\w-]*")


def is_refusal(status: int, error: object) -> bool:
    """Whether the provider found fault with the request, so that sending it again cannot help."""
    if status not in _DISGUISES:
        return status in _REFUSALS
    complaint = Complaint.of(error)
    return bool(complaint.named) or complaint.cause in _UNMISTAKABLE


@dataclass(frozen=True)
class Refusals:
    sessions: OpenSessions
    outgoing: Outgoing
    checkpoints: Checkpoints
    compression: Compression
    endings: Endings
    _on_trial: WeakKeyDictionary[Exchange, Remedy] = field(default_factory=WeakKeyDictionary)

    async def repair(self, refused: Exchange, status: int, error: object) -> OnResponseResult:
        complaint = Complaint.of(error)
        if not refused.refuse(complaint.message) or complaint.cause is Cause.THROTTLED:
            return OnResponseResult()
        if refused.retry_of:
            await self._retry_failed(refused, refused.retry_of, complaint)
            return OnResponseResult()
        for earlier in self.sessions[refused.received.session.id].exchanges:
            if earlier in self._on_trial and refused.received.follows(earlier.received):
                self.served(earlier)  # though the host has not said so
        if complaint.cause is Cause.STALE_THINKING:
            return await self._first_of(refused, [remedies.WITHOUT_THINKING])
        sent, failed = refused.sent, self._failed_retries(refused.received)
        if remedies.is_too_large(status, complaint):
            choices = remedies.for_size(refused, status, complaint, failed)
            if choices:
                await self.compression.withdraw(sent)
            return await self._first_of(refused, choices)
        if not (edits := refused.edits()):
            return OnResponseResult()
        await self.compression.withdraw(sent)
        served = self.compression.earlier_view(sent.replayed)
        if Edit.CHECKPOINT in (complaint.named & edits or edits):
            self.checkpoints.retire(refused.received, complaint.message)
        return await self._first_of(refused, remedies.for_edits(refused, complaint, failed, served))

    async def repair_unseen(self, params: OnResponseParams, error: object) -> OnResponseResult:
        """The client failed open. Its history may need the view, to fit or for its thinking."""
        complaint = Complaint.of(error)
        is_stale = complaint.cause is Cause.STALE_THINKING
        is_too_large = remedies.is_too_large(params.status, complaint)
        if params.body is None or not (is_stale or is_too_large):
            return OnResponseResult()
        target = {name: getattr(params, name) for name in Target.model_fields}
        received = await self.outgoing.receive(
            TransformRequestParams(session_id=params.session_id or "", body=params.body, **target)
        )
        session, history = received.session, received.history
        for known in self.sessions[session.id].exchanges:
            if known.retry_of and _says_the_same(known.sent.request, history):
                return await self.repair(known, params.status, error)
        refused = Exchange(Sent(received, history, View(), history))
        if not is_stale:
            choices = remedies.for_size(refused, params.status, complaint, [])
            return await self._first_of(refused, [replace(one, lessons=()) for one in choices])
        request = self.checkpoints.preview(session, received.endpoint, history).request
        has_view = self.compression.earlier_view(request).has_edits
        was_edited = has_view or not _says_the_same(request, history)
        as_before = [Remedy(Retry.AS_BEFORE)] if was_edited else []
        return await self._first_of(refused, [*as_before, remedies.WITHOUT_THINKING])

    def served(self, exchange: Exchange) -> None:
        """If this was a retry, learns what it has shown."""
        remedy, first = self._on_trial.pop(exchange, None), exchange.retry_of
        if not remedy or not first:
            return
        learner, lessons = self.compression.learner, list(remedy.lessons)
        if remedy.suspects:
            culprit = learner.likeliest(first.received.endpoint, remedy.suspects)
            lessons += [] if culprit is Edit.CHECKPOINT else [Lesson(culprit)]
        for lesson in lessons:
            why = f"it refused a request ({first.refusal}), and served it without"
            learner.learn(first.received, lesson, why)

    async def _retry_failed(self, retry: Exchange, first: Exchange, complaint: Complaint) -> None:
        self._on_trial.pop(retry, None)
        received, retired = retry.received, first.sent.checkpoint_id
        if retired and _gist(first) == _gist(retry) and not retry.sent.checkpoint_id:
            self.checkpoints.reinstate(received.session, retired)  # it was not the cause
        if complaint.cause is Cause.STALE_THINKING and received.retry is not Retry.UNTOUCHED:
            # There is no second retry, but the thinking stays out of the next request.
            unsent, _ = await self.outgoing.send(
                self._again(received, remedies.WITHOUT_THINKING), retry
            )
            self.endings.end(unsent, Outcome.LOST)
        elif received.retry is not Retry.WITHOUT_THINKING:
            await self.compression.withdraw(retry.sent)

    async def _first_of(self, refused: Exchange, choices: list[Remedy]) -> OnResponseResult:
        """Tries each remedy until one changes the request."""
        for remedy in choices:
            retry, result = await self.outgoing.send(self._again(refused.received, remedy), refused)
            is_alike = _says_the_same(retry.sent.request, refused.sent.request)
            if not is_alike or retry.edits() != refused.edits():
                self._on_trial[retry] = remedy
                # If folding cannot save it, the host should hear that it is too large, and compact.
                stands = remedy.retry is Retry.SMALLER or None
                return OnResponseResult(retry=result, error_stands=stands)
            self.endings.end(retry, Outcome.LOST)
        return OnResponseResult()

    def _again(self, received: Received, remedy: Remedy) -> Received:
        return replace(
            received,
            id=self.sessions.next_request_id(),
            endpoint=remedy.imposed_on(received.endpoint),
            retry=remedy.retry,
        )

    def _failed_retries(self, received: Received) -> list[Exchange]:
        """The refused retries of this request, which the host has since made again."""
        history = received.history
        return [
            one
            for one in self.sessions[received.session.id].exchanges
            if one.retry_of
            and one.refusal is not None
            and one.received.lineage.conversation == received.lineage.conversation
            and one.received.history.last_reply == history.last_reply
        ]


def _gist(refused: Exchange) -> str:
    return _INCIDENTAL.sub("", refused.refusal or "")


def _says_the_same(one: Request, other: Request) -> bool:
    """Keys leave out thinking, and sizes count it."""
    return one.keys == other.keys and one.tokens == other.tokens
