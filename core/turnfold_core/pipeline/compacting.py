"""Works out which history a host means by `compact`, and has it compacted."""

from dataclasses import dataclass

from turnfold_core.compaction.compactor import Compactor
from turnfold_core.formats.base import Unreadable
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.models.registry import Registry
from turnfold_core.pipeline.reading import read_history
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import CompactParams, CompactResult


@dataclass(frozen=True)
class Compacting:
    registry: Registry
    sessions: OpenSessions
    compactor: Compactor
    scheduler: SlotScheduler

    async def compact(self, params: CompactParams) -> CompactResult:
        opened = self.sessions[params.session_id]
        last = opened.latest
        if not (body := params.body or (last and last.received.history.body)):
            return CompactResult(
                strategy="none", reason="this session has sent no request, and no body was given"
            )
        try:
            endpoint = self.registry.destination(params, body)
            history, _ = await read_history(endpoint.api, body)
        except Unreadable as error:
            return CompactResult(strategy="none", reason=str(error))
        if last and not params.body:
            history = history.with_messages([*history.messages, *last.reply])
        if last:
            self.scheduler.release(last.received, by_reply=False)
            endpoint = endpoint.completed_from(last.received.endpoint)
        endpoint = self.registry.with_own_key(endpoint)
        return await self.compactor.compact(params, opened.session, endpoint, history)
