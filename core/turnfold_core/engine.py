"""The one entry point: a short method for each method of the protocol."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from turnfold_core import protocol as c
from turnfold_core.conversation import tokens
from turnfold_core.folding.recall import Recall
from turnfold_core.handoff.requests import Sent
from turnfold_core.llama.server import Server
from turnfold_core.models import catalog
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.lessons import Lesson
from turnfold_core.pipeline.wiring import Wiring
from turnfold_core.routes import recognise
from turnfold_core.runtime import interpreter, paths
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.settings.tree import Key
from turnfold_core.store import Store
from turnfold_core.usage import money, recorder, savings
from turnfold_core.usage.status_line import not_reached
from turnfold_core.warming.channel import Channel

_WATCH_SECONDS = 0.5
_PARTING_SECONDS = 2  # for a busy store to take the last writes


class Engine:
    """Create it inside a running event loop, and `close` it.

    `folder` is anywhere in the project.
    """

    def __init__(
        self,
        folder: Path | None = None,
        options: c.InitializationOptions | None = None,
        callbacks: Callbacks | None = None,
    ) -> None:
        self._options = options or c.InitializationOptions()
        root = paths.project_root(folder) if folder else None
        self._parts = Wiring(root, self._options, callbacks or Callbacks())
        self._services = self._parts.services
        if not self._options.watch:
            self._parts.compression.writer.look_for_model()

    def start(self) -> None:
        """For a process that stays: loads what the first request would, and begins housekeeping."""
        interpreter.tune_for_serving()
        services = self._services
        services.background.start(self._parts.upkeep.expire_daily())
        self._parts.artifacts.lifecycle("", "started")
        if services.settings.current.compaction.notify_on_load:
            services.callbacks.inform("turnfold is loaded.")
        if self._options.watch:
            services.background.start(self._watch())
        else:
            tokens.encoding()
            catalog.look_up(BUILTIN, None)

    @property
    def is_keeping_warm(self) -> bool:
        return self._parts.warmer.is_at_work

    def flush(self) -> None:
        """Writes now what would be written in a moment."""
        self._parts.announcer.flush()
        self._services.background.run_chores()

    async def close(self) -> None:
        services, database = self._services, self._services.store.database
        await services.background.close()
        self.flush()
        await services.http.close()
        with closing(database), suppress(c.UserError):
            await database.flushed(_PARTING_SECONDS)
            self._parts.announcer.flush()
            if not self._options.watch:
                await self._parts.upkeep.index()

    # The protocol

    async def transform_request(self, params: c.TransformRequestParams) -> c.TransformRequestResult:
        parts = await self._settled()
        return await parts.outgoing.transform(params)

    async def recognise_url(self, params: c.RecogniseUrlParams) -> c.RecogniseUrlResult:
        address = recognise(params.url)
        return c.RecogniseUrlResult(api=address.api if address else None)

    async def on_response(
        self, params: c.OnResponseParams, channel: Channel | None = None
    ) -> c.OnResponseResult:
        """Keep-alives go by `channel`, or else with the headers that the host passed."""
        parts = await self._settled()
        return await parts.incoming.response(params, channel)

    async def on_message_end(self, params: c.OnMessageEndParams) -> c.OnMessageEndResult:
        parts = await self._settled()
        return await parts.incoming.message_end(params)

    async def on_turn_end(self, params: c.OnTurnEndParams) -> c.OnTurnEndResult:
        parts = await self._settled()
        return await parts.turn_end.reported(params)

    async def on_session_end(self, params: c.SessionParams) -> c.Empty:
        self._parts.warmer.stop(params.session_id)
        (await self._settled()).recorder.session_ended(params.session_id)
        return c.Empty()

    async def compact(self, params: c.CompactParams) -> c.CompactResult:
        parts = await self._settled()
        self._services.store.database.admit(params.session_id)
        return await parts.compacting.compact(params)

    async def recall(self, params: c.RecallParams) -> c.RecallResult:
        if self._options.ephemeral:
            raise c.UserError("an ephemeral sidecar keeps no originals")
        with self._store_holding(params.session_id) as store:
            recall = (
                Recall(store, read_only=True) if store.database.is_read_only else self._parts.recall
            )
            return await store.database.off_loop(partial(recall, params))

    async def status(self, params: c.StatusParams) -> c.Status:
        self._services.store.database.follow_file()
        await self._current().compression.writer.model()
        await self._record_figures()
        return self._parts.announcer.status(params.session_id)

    async def list_spans(self, params: c.SessionParams) -> c.ListSpansResult:
        await self._record_figures()
        with self._store_holding(params.session_id) as store:
            return recorder.spans(store, params.session_id)

    async def explain(self, params: c.ExplainParams) -> c.ExplainResult:
        await self._record_figures()
        with self._store_holding(params.session_id) as store:
            return recorder.explanation(store, params.session_id, params.since)

    async def list_models(self, params: c.Empty) -> c.Models:
        return c.Models(models=await self._current().services.registry.available())

    async def set_host_models(self, params: c.Models) -> c.Empty:
        self._services.registry.host_models = {model.id: model for model in params.models}
        self._parts.compression.writer.look_for_model(afresh=True)
        return c.Empty()

    async def set_compression_model(
        self, params: c.SetCompressionModelParams
    ) -> c.SetCompressionModelResult:
        model = None if params.model.strip() == "off" else params.model.strip()
        if model not in (None, BUILTIN):
            await self.resolve_model(params.model.strip())
        settings = self._settings_of(params.session_id)
        scope = self._set(settings, ("compress", "model"), model)
        if model and not settings.current.compress.enabled:
            self._set(settings, ("compress", "enabled"), True)
        notice = self._not_reached("model", model)
        return c.SetCompressionModelResult(model=model, scope=scope, notice=notice)

    async def set_strategy(self, params: c.SetStrategyParams) -> c.SetStrategyResult:
        settings = self._settings_of(params.session_id)
        scope = self._set(settings, ("compress", "strategy"), params.strategy)
        notice = self._not_reached("strategy", params.strategy)
        return c.SetStrategyResult(strategy=params.strategy, scope=scope, notice=notice)

    async def set_paused(self, params: c.SetPausedParams) -> c.Empty:
        with self._store_holding(params.session_id, read_only=False) as store:
            change = store.pauses.add if params.paused else store.pauses.remove
            await store.database.commit(partial(change, params.session_id))
            if store.database.problem:
                raise c.UserError(f"{paths.store()} cannot be written, so nothing has changed")
            store.sessions.clear_lines()
            wider = [] if params.paused else store.pauses.covering(store.database.project)
        self._services.announce(None if self._options.watch else params.session_id)
        if wider:
            raise c.UserError(f"the whole project is paused; resume in {wider[0].folder} instead")
        return c.Empty()

    async def set_reasoning_zip(self, params: c.SetReasoningZipParams) -> c.SetReasoningZipResult:
        settings = self.settings
        scope = params.scope or settings.nearest_with(("reasoningZip",))
        if params.action != "status":
            is_on = settings.current.reasoning_zip.enabled
            wanted = not is_on if params.action == "toggle" else params.action == "enable"
            self._set(settings, ("reasoningZip", "enabled"), wanted, scope)
        return c.SetReasoningZipResult(enabled=settings.current.reasoning_zip.enabled, scope=scope)

    async def restore_entries(self, params: c.RestoreEntriesParams) -> c.RestoreEntriesResult:
        self._services.store.database.admit(params.session_id)
        entries = []
        for entry in params.entries:
            with suppress(ValidationError):
                entries.append(c.Entry.model_validate(entry))
        spans = [entry for entry in entries if entry.type == "compress-span"]
        checkpoints = [entry for entry in entries if entry.type == "checkpoint"]
        return c.RestoreEntriesResult(
            restored=self._parts.compression.keeper.restore(params.session_id, spans)
            + self._parts.checkpoints.restore(params.session_id, checkpoints)
        )

    # For the command line

    @property
    def project(self) -> str:
        return self._services.store.database.project

    @property
    def settings(self) -> LayeredSettings:
        return self._current().services.settings

    def sent(self, request_id: str) -> Sent | None:
        """What became of a recent request, which `replay` reads as the provider would."""
        exchange = self._parts.sessions.find(request_id)
        return exchange.sent if exchange else None

    def session_ids(self) -> list[str]:
        return self._services.store.sessions.ids()

    def forget(self, session_id: str | None) -> int:
        """Deletes one of this project's sessions, or every project's, and says how many."""
        store = self._services.store
        store.lessons.forget(session_id)
        deleted = store.sessions.forget(session_id)
        if store.database.problem:
            raise c.UserError(
                f"{paths.store()} cannot be written, so it may still hold the session"
            )
        return deleted

    def lessons(self) -> list[tuple[str, Lesson]]:
        """What has been learnt about each model, with its name."""
        return self._services.store.lessons.all()

    def forget_lessons(self) -> int:
        deleted = self._services.store.lessons.forget(None)
        if problem := self._services.store.database.problem:
            raise c.UserError(problem)
        return deleted

    def savings(self, days: int) -> savings.Savings:
        return savings.of_last_days(self._services.store.calls, days)

    def provider_records(self) -> list[c.ProviderRecord]:
        """How each provider has taken folded requests, in every project."""
        return money.provider_records(self._services.store.calls.since(0))

    def check_store(self) -> tuple[str | None, str | None]:
        """Why the store cannot be used, and what damage SQLite finds in it."""
        database = self._services.store.database
        verdict = database.rows("PRAGMA quick_check(1)")[0][0]
        return database.problem, None if verdict == "ok" else verdict

    async def resolve_model(self, name: str) -> Endpoint:
        """Raises `UserError` for a `provider/model-id` that cannot be called."""
        return await self._current().services.registry.resolve(name)

    def base_url_of(self, name: str) -> str:
        """Of a provider or of its model; empty if unknown."""
        return self._services.registry.base_url_of(name)

    def llama_server(self, target: c.Target) -> Server:
        return self._parts.probes.server(self._services.registry.destination(target, None))

    def _current(self) -> Wiring:
        """The parts, once they know the settings as the files have them now."""
        self._parts.refresh_settings()
        return self._parts

    def _project_of(self, session_id: str | None) -> str:
        """This project; for a watcher, the one below its folder that has the session."""
        if session_id and self._options.watch:
            return self._services.store.sessions.project_of(session_id)
        return self.project

    @contextmanager
    def _store_holding(self, session_id: str | None, *, read_only: bool = True) -> Iterator[Store]:
        """The store as the session's own project sees it."""
        if (project := self._project_of(session_id)) == self.project:
            yield self._services.store
            return
        nested = Store(paths.store(), project, self._services.callbacks.warn, read_only=read_only)
        with closing(nested.database):
            yield nested

    async def _settled(self) -> Wiring:
        """As `_current`, once the store has taken the writes that it was too busy for."""
        await self._services.store.database.settled()
        return self._current()

    async def _record_figures(self) -> None:
        self._parts.announcer.flush()
        await self._services.store.database.settled()

    def _settings_of(self, session_id: str | None) -> LayeredSettings:
        """The settings of the project that a session works in."""
        project = self._project_of(session_id)
        return self.settings if project == self.project else self.settings.shared_in(project)

    def _set(
        self, settings: LayeredSettings, key: Key, value: object, scope: c.Scope | None = None
    ) -> c.Scope:
        scope = scope or settings.scope_for(key)
        settings.set(key, value, scope)
        self._parts.refresh_settings()
        self._services.announce(None)
        return scope

    def _not_reached(self, setting: str, value: str | None) -> str | None:
        """Only a watcher speaks for other processes' sessions."""
        return not_reached(self._services, setting, value) if self._options.watch else None

    async def _watch(self) -> None:
        while True:
            self._current().announcer.check_other_processes()
            await asyncio.sleep(_WATCH_SECONDS)
