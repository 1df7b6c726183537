"""Answers `compact`: the provider's own compaction, else a summary model, else nothing."""

import re
import secrets
from bisect import bisect_right
from dataclasses import dataclass, replace

from turnfold_core import frame
from turnfold_core.apis.anthropic import Anthropic
from turnfold_core.apis.responses import Responses
from turnfold_core.compaction import summary
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoint import Checkpoint, Owner, mark
from turnfold_core.compaction.checkpoints import Checkpoints, Replayed
from turnfold_core.compaction.native import NativeCall, Outcome
from turnfold_core.contract import CompactParams, CompactResult, Usage, UserError
from turnfold_core.conversation import Conversation, Role
from turnfold_core.models.caller import Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.request import Request
from turnfold_core.services import Services
from turnfold_core.session import Session
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.view import View, apply

_HOSTS_SUMMARY = re.compile(
    r"compacted into the following summary|continued from a previous conversation"
    r"|Another language model started"
)


@dataclass(frozen=True)
class _Task:
    """One compaction's inputs."""

    params: CompactParams
    endpoint: Endpoint
    history: Request
    length: int  # of the part of the history that the host gives up
    replayed: Replayed
    view: View

    @property
    def payer(self) -> Payer:
        return Payer(self.params.session_id, "compaction")

    @property
    def previous(self) -> Checkpoint | None:
        return self.replayed.place.checkpoint if self.replayed.place else None

    @property
    def cut(self) -> int:
        """`length`, counted in the request that has the previous checkpoint in place."""
        return len(self.replayed.request.messages) - (len(self.history.messages) - self.length)

    def fresh(self) -> Conversation:
        """What is given up, less what the previous summary stands for."""
        place, messages = self.replayed.place, self.history.messages
        if not place:
            return Conversation(messages[: self.length], 0)
        start = place.resumes_at(self.history, natively=False)
        before = [
            m for m in messages[: place.carrier or 0] if m.text not in place.checkpoint.user_texts
        ]
        return Conversation([*before, *place.remainder, *messages[start : self.length]], 0)


class Compactor:
    def __init__(self, services: Services, checkpoints: Checkpoints, artifacts: Artifacts) -> None:
        self._services = services
        self._checkpoints = checkpoints
        self._artifacts = artifacts

    async def compact(
        self, params: CompactParams, session: Session, endpoint: Endpoint, history: Request
    ) -> CompactResult:
        if not self._services.settings.current.compaction.enabled:
            return CompactResult(strategy="none", reason="compaction.enabled is false")
        replayed = self._checkpoints.replay(session, endpoint, history)
        view = self._services.store.views.find(replayed.request)
        task = _Task(params, endpoint, history, _length_given_up(history, params), replayed, view)
        if not task.fresh().messages:
            return CompactResult(strategy="none", reason="there is nothing to compact")
        reasons: list[str] = []
        for name, attempt in (
            ("native compaction", self._natively),
            ("compactionModel", self._by_model),
        ):
            try:
                outcome, model = await attempt(task)
            except (ModelError, UserError) as error:
                reasons.append(f"{name}: {error}")
                self._artifacts.event(session.id, "skipped", strategy=name, reason=str(error))
                continue
            checkpoint = _checkpoint(task, outcome)
            self._checkpoints.add(session.id, checkpoint, model, outcome.usage)
            self._artifacts.event(
                session.id, "compacted", strategy=outcome.kind, checkpointId=checkpoint.id
            )
            return CompactResult(
                strategy=outcome.kind,
                summary=checkpoint.summary,
                checkpoint_id=checkpoint.id,
                usage=outcome.usage,
                reason="; ".join(reasons) or None,
            )
        return CompactResult(strategy="none", reason="; ".join(reasons))

    async def _natively(self, task: _Task) -> tuple[Outcome, str]:
        settings, endpoint = self._services.settings.current.compaction, task.endpoint
        source = task.replayed.request
        if not isinstance(endpoint.api, Anthropic | Responses):
            raise UserError(f"{endpoint.api.name} has none")
        if not endpoint.base_url:
            raise UserError("the target has no baseUrl")
        call = NativeCall(
            self._services, self._artifacts, task.payer, endpoint, task.params.instructions
        )
        if isinstance(endpoint.api, Anthropic):
            given_up = source.with_messages(source.messages[: max(task.cut, 1)])
            return await call.anthropic(
                apply(_before(task.view, task.cut), given_up)
            ), endpoint.name
        if endpoint.api.name not in settings.responses_compact_apis:
            raise UserError(f"{endpoint.api.name} is not in responsesCompactApis")
        _check_continuity(task, may_break=settings.allow_compaction_continuity_break)
        ask = call.openai_v2 if settings.compaction_version == "v2" else call.openai_v1
        whole = source.with_messages(source.messages[: _answered_length(source)])
        return await ask(apply(task.view, whole), whole), endpoint.name

    async def _by_model(self, task: _Task) -> tuple[Outcome, str]:
        services = self._services
        settings = services.settings.current.compaction
        name, current = settings.compaction_model, task.endpoint
        previous = task.previous.notes if task.previous else ""
        if not name:
            raise UserError("none is set")
        if name == BUILTIN:
            return Outcome("model", Usage(), summary.by_digest(task.fresh(), previous)), name
        if name == current.name or (
            not current.provider and name.partition("/")[2] == current.model
        ):
            raise UserError("it is the current model")
        endpoint = await services.registry.resolve(name)
        notes, usage = await summary.by_model(
            services.caller,
            task.payer,
            endpoint,
            task.fresh(),
            previous,
            task.params.instructions,
            settings.compaction_thinking_level,
        )
        return Outcome("model", usage, notes), name


def _length_given_up(history: Request, params: CompactParams) -> int:
    messages = history.messages
    length = max(0, len(messages) - params.keep)
    if params.keep_spoken is not None:
        spoken = [
            at
            for at, message in enumerate(messages)
            if message.is_prompt
            or (
                message.role is Role.ASSISTANT
                and messages[max(at - 1, 0)].role is not Role.ASSISTANT
            )
        ]
        length = [0, *spoken, len(messages)][max(0, len(spoken) + 1 - params.keep_spoken)]
    length = min(length, _answered_length(history))
    is_prompt = length < len(messages) and messages[length].is_prompt
    return length if is_prompt else history.cuts[bisect_right(history.cuts, length) - 1]


def _answered_length(conversation: Conversation) -> int:
    """Leaves out a last step whose calls have no results yet."""
    last = conversation.messages[conversation.cuts[-2] :]
    waiting = {call for m in last for call in m.calls} - {call for m in last for call in m.answers}
    is_open = waiting and last[-1].calls
    return conversation.cuts[-2] if is_open else len(conversation.messages)


def _before(view: View, cut: int) -> View:
    if view.folded_to <= cut:
        return view
    return replace(view, folds=tuple(f for f in view.folds if f.span.stop <= cut), working_set="")


def _check_continuity(task: _Task, *, may_break: bool) -> None:
    previous, opening = task.previous, task.history.messages[: task.history.opening + 1]
    if previous and previous.window and previous.owner != Owner.of(task.endpoint):
        raise UserError(
            f"the last checkpoint belongs to {previous.owner.model} at {previous.owner.base_url}"
        )
    follows_summary = previous or any(_HOSTS_SUMMARY.search(m.text[:400]) for m in opening)
    if follows_summary and not task.replayed.native_id and not may_break:
        raise UserError(
            "the last compaction was a text summary, and allowCompactionContinuityBreak is false"
        )


def _checkpoint(task: _Task, outcome: Outcome) -> Checkpoint:
    fresh, previous, history = task.fresh(), task.previous, task.history
    user_texts = [*(previous.user_texts if previous else []), *frame.user_texts(fresh.messages)]
    notes = outcome.notes or summary.by_digest(fresh, previous.notes if previous else "")
    state = [
        m.item.value()
        for m in fresh.messages
        if m.role is Role.STATE and not m.is_checkpoint and not m.answers
    ]
    is_same_api = previous and previous.owner.api == task.endpoint.api.name
    view_edits_kept = task.view.folded_to > task.cut or task.view.stale.stop - 1 > task.cut
    return Checkpoint(
        id=secrets.token_hex(8),
        kind=outcome.kind,
        owner=Owner.of(task.endpoint),
        summary=notes if outcome.kind == "anthropic" else summary.compose(user_texts, notes),
        notes=notes,
        user_texts=user_texts,
        window=outcome.window,
        state=[*(previous.state if previous and is_same_api else []), *state],
        length=task.length,
        chain=history.chain(task.length),
        marks=[mark(message) for message in history.messages[: _answered_length(history)]],
        kept_thinking_holds=not view_edits_kept,
    )
