"""Builds the services, the features and the pipeline, and hands each what it needs."""

from pathlib import Path

from turnfold_core.compaction import masking
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.compaction.compactor import Compactor
from turnfold_core.folding.compression import Compression
from turnfold_core.folding.recall import Recall
from turnfold_core.handoff.services import Services
from turnfold_core.llama.probes import Probes
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.models.caller import ModelCaller
from turnfold_core.models.http import Http
from turnfold_core.models.registry import Registry
from turnfold_core.pipeline.announcer import Announcer
from turnfold_core.pipeline.compacting import Compacting
from turnfold_core.pipeline.endings import Endings
from turnfold_core.pipeline.incoming import Incoming
from turnfold_core.pipeline.outgoing import Outgoing
from turnfold_core.pipeline.refusals import Refusals
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.pipeline.turn_end import TurnEnd
from turnfold_core.protocol import InitializationOptions
from turnfold_core.reasoning.zipper import Zipper
from turnfold_core.runtime import paths
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.store import Store
from turnfold_core.store.expiry import Expiry
from turnfold_core.store.upkeep import Upkeep
from turnfold_core.usage.ledger import Ledger
from turnfold_core.usage.recorder import Recorder
from turnfold_core.warming.warmer import Warmer


class Wiring:
    def __init__(
        self,
        root: Path | None,
        options: InitializationOptions,
        callbacks: Callbacks,
    ) -> None:
        self._is_watching = options.watch
        settings = LayeredSettings(root, options, callbacks.warn, options.defaults)
        path = None if options.ephemeral else paths.store()
        store = Store(path, str(root or ""), callbacks.warn, on_loop=not options.watch)
        http, background = Http(), Background()
        registry = Registry(settings, http, host_completes=options.complete)
        self.probes = probes = Probes(settings, http, registry, background)
        scheduler = SlotScheduler(settings, registry, probes, background, callbacks)
        caller = ModelCaller(http, callbacks, scheduler.side_call, store.calls.add_own)
        self.services = services = Services(
            settings, store, callbacks, background, http, registry, caller, self._announce
        )
        self._applied = settings.current
        expiry = Expiry(store.database, masking.masked)
        self.upkeep = Upkeep(store.database, store.originals, expiry, background)
        store.database.after_write = self.upkeep.after_write
        store.database.after_delay = lambda: self._announce(None)

        ledger = Ledger(services)
        self.recorder = recorder = Recorder(services, options.defaults or {})
        self.recall = Recall(store, read_only=options.watch)
        self.compression = compression = Compression(
            services,
            keeps_originals=not options.ephemeral,
        )
        self.artifacts = artifacts = Artifacts(services, ephemeral=options.ephemeral)
        self.checkpoints = checkpoints = Checkpoints(services, artifacts)
        compactor = Compactor(services, checkpoints, artifacts)
        zipper = Zipper(services, probes, scheduler.trace_call, recorder.zip_problem)

        self.sessions = sessions = OpenSessions(store.past_requests, background)
        self.endings = endings = Endings(sessions, scheduler, ledger, recorder)
        self.warmer = warmer = Warmer(services, endings.kept_alive)
        self.outgoing = Outgoing(
            registry,
            sessions,
            checkpoints,
            compression,
            zipper,
            scheduler,
            ledger,
            recorder,
            warmer,
            artifacts,
            store,
            services.http.aws_logins,
            None if options.ephemeral else options.recall,
            options.agent,
        )
        self.announcer = Announcer(
            services, sessions, ledger, recorder, compression.writer, watching=options.watch
        )
        self.turn_end = TurnEnd(
            services, sessions, compression, zipper, scheduler, recorder, self.announcer
        )
        refusals = Refusals(sessions, self.outgoing, checkpoints, compression, endings)
        self.incoming = Incoming(
            registry,
            sessions,
            refusals,
            self.turn_end,
            compression,
            zipper,
            scheduler,
            endings,
            warmer,
        )
        self.compacting = Compacting(registry, sessions, compactor, scheduler)

    def refresh_settings(self) -> None:
        """Reads any settings file that has changed, and tells the features that care."""
        self.services.settings.refresh()
        before, now = self._applied, self.services.settings.current
        if before is now:
            return
        self._applied = now
        self._announce(None)
        if self._is_watching or (before.compress, before.providers) == (
            now.compress,
            now.providers,
        ):
            return
        self.compression.writer.look_for_model(afresh=True)
        if before.compress.model != now.compress.model:
            self.compression.writer.forget_failures()
        if not now.compress.enabled or not now.compress.model:
            for opened in self.sessions.all():
                if opened.latest:
                    self.recorder.warn_of_unfolding(opened.latest.sent)

    def _announce(self, session_id: str | None) -> None:
        self.announcer.announce(session_id)
