"""Answers `compact`: the provider's own compaction, else a summary model, else nothing."""

import re

from turnfold_core.compaction import summary
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoint import Owner, joined_keys
from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.compaction.cut import length_given_up
from turnfold_core.compaction.native import NativeCall
from turnfold_core.compaction.task import Compacted, Task
from turnfold_core.conversation import tokens
from turnfold_core.formats.anthropic import Anthropic
from turnfold_core.formats.request import Request
from turnfold_core.formats.responses import Responses
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.caller import Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.protocol import CompactParams, CompactResult, Usage, UserError
from turnfold_core.settings.schema import BUILTIN

# How pi, Claude Code and Codex introduce a summary of their own.
_HOSTS_SUMMARY = re.compile(
    r"compacted into the following summary|continued from a previous conversation"
    r"|Another language model started"
)


class Compactor:
    def __init__(
        self,
        services: Services,
        checkpoints: Checkpoints,
        artifacts: Artifacts,
    ) -> None:
        self._services = services
        self._checkpoints = checkpoints
        self._artifacts = artifacts

    async def compact(
        self, params: CompactParams, session: Session, endpoint: Endpoint, history: Request
    ) -> CompactResult:
        if not self._services.settings.current.compaction.enabled:
            return CompactResult(strategy="none", reason="compaction.enabled is false")
        length = length_given_up(history, params)
        # A host that asks again for the same messages gets them compacted afresh.
        replayed = self._checkpoints.preview(session, endpoint, history, under=length)
        task = Task(
            Payer(session.id, "compaction"),
            endpoint,
            (params.instructions or "").strip() or None,
            history,
            length,
            replayed,
            self._services.store.views.find(replayed.request),
        )
        if not joined_keys(task.fresh.messages):
            return CompactResult(strategy="none", reason="there is nothing to compact")
        reasons: list[str] = []
        strategies = {"native compaction": self._natively, "compactionModel": self._by_model}
        for name, attempt in strategies.items():
            try:
                outcome = await attempt(task)
            except (ModelError, UserError) as error:
                reasons.append(f"{name}: {error}")
                self._artifacts.event(
                    session.id, "skipped", endpoint.headers, strategy=name, reason=str(error)
                )
            else:
                return self._kept(task, outcome, "; ".join(reasons) or None)
        return CompactResult(strategy="none", reason="; ".join(reasons))

    def _kept(self, task: Task, outcome: Compacted, reason: str | None) -> CompactResult:
        checkpoint, session_id = task.checkpoint(outcome), task.payer.session_id
        self._checkpoints.add(session_id, checkpoint, outcome.model, outcome.usage)
        self._artifacts.event(
            session_id, "compacted", {}, strategy=outcome.kind, checkpointId=checkpoint.id
        )
        return CompactResult(
            strategy=outcome.kind,
            summary=checkpoint.summary,
            checkpoint_id=checkpoint.id,
            usage=outcome.usage,
            reason=reason,
        )

    async def _natively(self, task: Task) -> Compacted:
        settings, api = self._services.settings.current.compaction, task.endpoint.api
        if not isinstance(api, Anthropic | Responses):
            raise UserError(f"{api.name} has none")
        if not task.endpoint.base_url:
            raise UserError("the target has no baseUrl")
        call = NativeCall(self._services, self._artifacts, task)
        if isinstance(api, Anthropic):
            return await call.anthropic()
        if api.name not in settings.responses_compact_apis:
            raise UserError(f"{api.name} is not in responsesCompactApis")
        _check_continuity(task, may_break=settings.allow_compaction_continuity_break)
        return await (call.openai_v2 if settings.compaction_version == "v2" else call.openai_v1)()

    async def _by_model(self, task: Task) -> Compacted:
        settings, current = self._services.settings.current.compaction, task.endpoint
        if not (name := settings.compaction_model):
            raise UserError("none is set")
        if current.name == (name if current.provider else name.partition("/")[2]):
            raise UserError("it is the current model")
        window = current.context_window
        if window and sum(map(tokens.count, task.user_texts)) > window - task.history.fixed_tokens:
            raise UserError("the user's own words, which are kept whole, fill the context window")
        if name == BUILTIN:
            return Compacted("model", name, Usage(), task.builtin_notes())
        writer = summary.Writer(
            self._services.caller,
            task.payer,
            await self._services.registry.resolve(name),
            task.instructions,
            settings.compaction_thinking_level,
        )
        notes, usage = await writer.summarize(task.fresh, task.previous_notes)
        return Compacted("model", name, usage, notes)


def _check_continuity(task: Task, *, may_break: bool) -> None:
    previous, opening = task.previous, task.history.messages[: task.history.opening + 1]
    if previous and previous.window and previous.owner != Owner.of(task.endpoint):
        raise UserError("the last checkpoint belongs to another provider, API, model or base URL")
    if task.replayed.native_id or any(m.is_checkpoint for m in task.replayed.request.messages):
        return
    if not may_break and (previous or any(_HOSTS_SUMMARY.search(m.text[:400]) for m in opening)):
        raise UserError(
            "the last compaction was a text summary, and allowCompactionContinuityBreak is false"
        )
