"""The one entry point: a short method for each method of the protocol."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from turnfold_core import protocol as c
from turnfold_core.conversation import tokens
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import Unreadable
from turnfold_core.formats.request import Request
from turnfold_core.models import catalog
from turnfold_core.pipeline.features import Features
from turnfold_core.pipeline.incoming import Incoming
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.runtime import paths
from turnfold_core.runtime.host import Host
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.usage import status

_WATCH_SECONDS = 0.5
_DAY_SECONDS = 86400


class Engine:
    """Create it inside a running event loop, and `close` it.

    `folder` is anywhere in the project. `defaults` are settings that lie under every file.
    """

    def __init__(
        self,
        folder: Path | None = None,
        options: c.InitializationOptions | None = None,
        host: Host | None = None,
        defaults: Json | None = None,
    ) -> None:
        self._options = options or c.InitializationOptions()
        root = paths.project_root(folder) if folder else None
        self._features = Features(root, self._options, host or Host(), defaults, self._announce)
        self.services = self._features.services
        self._outgoing = Outgoing(self._features)
        self._incoming = Incoming(self._features, self._outgoing)
        self._due: set[str | None] = set()
        self._announced: c.Status | None = None
        self._applied = self.services.settings.current
        if not self._options.watch:
            self._features.compression.writer.look_for_model()

    def start(self) -> None:
        """For a process that stays: loads what the first request would, and begins housekeeping."""
        services = self.services
        services.background.start(self._expire_daily())
        self._features.artifacts.lifecycle("", "started")
        if services.settings.current.compaction.notify_on_load:
            services.host.inform("turnfold is loaded.")
        if self._options.watch:
            services.background.start(self._watch())
        else:
            tokens.encoding()
            catalog.look_up(BUILTIN, None)

    async def close(self) -> None:
        await self.services.background.close()
        await self.services.http.close()
        with suppress(c.UserError):
            self.services.store.originals.index()
        self.services.store.database.close()

    async def transform_request(self, params: c.TransformRequestParams) -> c.TransformRequestResult:
        self._catch_up()
        return await self._outgoing.transform(params)

    async def on_response(self, params: c.OnResponseParams) -> c.OnResponseResult:
        self._catch_up()
        return c.OnResponseResult(retry=await self._incoming.response(params))

    async def on_message_end(self, params: c.OnMessageEndParams) -> c.OnMessageEndResult:
        self._catch_up()
        return await self._incoming.message_end(params)

    async def on_turn_end(self, params: c.OnTurnEndParams) -> c.OnTurnEndResult:
        self._catch_up()
        session, compression = (
            self._features.sessions[params.session_id],
            self._features.compression,
        )
        if not session.main:
            compression.turn_ended(session)
            return c.OnTurnEndResult(queued=0)
        queued, work = self._incoming.turn_end(session.main)
        if params.wait:
            await asyncio.wait([work])
            self._catch_up()
        return c.OnTurnEndResult(queued=queued)

    async def compact(self, params: c.CompactParams) -> c.CompactResult:
        self._catch_up()
        session, registry = self._features.sessions[params.session_id], self.services.registry
        last = session.main
        if not (body := params.body or (last and last.history.body)):
            return c.CompactResult(
                strategy="none", reason="this session has sent no request, and no body was given"
            )
        try:
            endpoint = registry.destination(params, body)
            history = Request.read(endpoint.api, body)
        except Unreadable as error:
            return c.CompactResult(strategy="none", reason=str(error))
        if last and not params.body:
            history = history.with_messages([*history.messages, *last.reply])
        if last:
            self._features.traffic.release(last, by_reply=False)
            endpoint = endpoint.completed_from(last.endpoint)
        return await self._features.compactor.compact(
            params, session, registry.with_own_key(endpoint), history
        )

    async def recall(self, params: c.RecallParams) -> c.RecallResult:
        if self._options.ephemeral:
            raise c.UserError("an ephemeral sidecar keeps no originals")
        return self._features.recall(params)

    async def status(self, params: c.StatusParams) -> c.Status:
        self._catch_up()
        await self._features.compression.writer.model()
        return self._status(params.session_id)

    async def list_spans(self, params: c.SessionParams) -> c.ListSpansResult:
        self._catch_up()
        store = self.services.store
        ids = [
            i
            for figures in store.sessions.figures(params.session_id).values()
            for i in figures.spans
        ]
        return c.ListSpansResult(spans=store.views.spans(params.session_id, ids))

    async def explain(self, params: c.SessionParams) -> c.ExplainResult:
        self._catch_up()
        sessions = self.services.store.sessions
        rows = [
            row
            for figures in sessions.figures(params.session_id).values()
            for row in figures.stretches
        ]
        stretches = [
            c.Stretch(**dict(zip(c.Stretch.model_fields, row, strict=True))) for row in rows
        ]
        return c.ExplainResult(calls=sessions.calls(params.session_id), stretches=stretches)

    async def list_models(self, params: c.Empty) -> c.Models:
        self._catch_up()
        return c.Models(models=await self.services.registry.available())

    async def set_host_models(self, params: c.Models) -> c.Empty:
        self.services.registry.host_models = {model.id: model for model in params.models}
        self._features.compression.writer.look_for_model(afresh=True)
        return c.Empty()

    async def set_compression_model(
        self, params: c.SetCompressionModelParams
    ) -> c.SetCompressionModelResult:
        self._catch_up()
        model = None if params.model.strip() == "off" else params.model.strip()
        if model not in (None, BUILTIN):
            await self.services.registry.resolve(params.model.strip())
        scope = self._set(("compress", "model"), model)
        return c.SetCompressionModelResult(model=model, scope=scope)

    async def set_strategy(self, params: c.SetStrategyParams) -> c.SetStrategyResult:
        scope = self._set(("compress", "strategy"), params.strategy)
        return c.SetStrategyResult(strategy=params.strategy, scope=scope)

    async def set_reasoning_zip(self, params: c.SetReasoningZipParams) -> c.SetReasoningZipResult:
        self._catch_up()
        settings = self.services.settings
        scope = params.scope or settings.nearest_with(("reasoningZip",))
        if params.action != "status":
            is_on = settings.current.reasoning_zip.enabled
            wanted = not is_on if params.action == "toggle" else params.action == "enable"
            self._set(("reasoningZip", "enabled"), wanted, scope)
        return c.SetReasoningZipResult(enabled=settings.current.reasoning_zip.enabled, scope=scope)

    async def restore_entries(self, params: c.RestoreEntriesParams) -> c.RestoreEntriesResult:
        entries = []
        for entry in params.entries:
            with suppress(ValidationError):
                entries.append(c.Entry.model_validate(entry))
        spans = [entry for entry in entries if entry.type == "compress-span"]
        checkpoints = [entry for entry in entries if entry.type == "checkpoint"]
        return c.RestoreEntriesResult(
            restored=self._features.compression.restore(params.session_id, spans)
            + self._features.checkpoints.restore(params.session_id, checkpoints)
        )

    def _set(self, key: tuple[str, ...], value: object, scope: c.Scope | None = None) -> c.Scope:
        settings = self.services.settings
        settings.refresh()
        scope = scope or settings.scope_for(key)
        settings.set(key, value, scope)
        self._catch_up()
        return scope

    def _catch_up(self) -> None:
        """Brings the store up to date with the last request, and the features with the settings."""
        self.services.background.catch_up()
        self.services.settings.refresh()
        before, self._applied = self._applied, self.services.settings.current
        if before is not self._applied:
            if not self._options.watch:
                self._features.settings_changed(before)
            self._announce(None)

    def _status(self, session_id: str | None) -> c.Status:
        writer = self._features.compression.writer
        return status.report(
            self.services,
            session_id,
            problem=writer.problem,
            working=writer.is_working,
            watching=self._options.watch,
        )

    def _announce(self, session_id: str | None) -> None:
        if session_id is None and not self._options.watch:
            session_id = next((session.id for session in self._features.sessions.all()[-1:]), None)
        if session_id not in self._due:
            self._due.add(session_id)
            self.services.background.later(partial(self._send_status, session_id))

    def _send_status(self, session_id: str | None) -> None:
        self._due.discard(session_id)
        ledger, writer = self._features.ledger, self._features.compression.writer
        for session in self._features.sessions.all():
            if session.id == session_id and session.main:
                ledger.record_writer(session, writer.problem, working=writer.is_working)
        if (current := self._status(session_id)) != self._announced:
            self._announced = current
            self.services.host.status_changed(current)

    async def _expire_daily(self) -> None:
        while True:
            self.services.background.later(self.services.store.originals.expire)
            await asyncio.sleep(_DAY_SECONDS)

    async def _watch(self) -> None:
        seen = None
        while True:
            self._catch_up()
            with suppress(c.UserError):
                may_lapse = self._announced and self._announced.compress.working
                if seen != (seen := self.services.store.sessions.version()) or may_lapse:
                    self._announce(None)
            await asyncio.sleep(_WATCH_SECONDS)
