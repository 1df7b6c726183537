"""Builds the services and the features, and hands each what it needs of the others."""

from collections.abc import Callable
from pathlib import Path

from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.compaction.compactor import Compactor
from turnfold_core.conversation.jsontext import Json
from turnfold_core.folding.compression import Compression
from turnfold_core.folding.recall import Recall
from turnfold_core.llama.probes import Probes
from turnfold_core.llama.traffic import Traffic
from turnfold_core.models.caller import Caller
from turnfold_core.models.http import Http
from turnfold_core.models.registry import Registry
from turnfold_core.pipeline.services import Services
from turnfold_core.pipeline.session import OpenSessions
from turnfold_core.protocol import InitializationOptions
from turnfold_core.reasoning.zipper import Zipper
from turnfold_core.runtime import paths
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.host import Host
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.settings.schema import Settings
from turnfold_core.store import Store
from turnfold_core.usage.ledger import Ledger


class Features:
    def __init__(
        self,
        root: Path | None,
        options: InitializationOptions,
        host: Host,
        defaults: Json | None,
        announce: Callable[[str | None], None],
    ) -> None:
        settings = LayeredSettings(root, options, host.warn, defaults)
        store = Store(None if options.ephemeral else paths.store(), str(root or ""), host.warn)
        http, background = Http(), Background()
        registry = Registry(settings, http, host_completes=options.complete)
        self.probes = Probes(settings, http, registry, background)
        self.traffic = Traffic(settings, self.probes, background, host)
        self.services = services = Services(
            settings,
            store,
            host,
            background,
            http,
            registry,
            Caller(http, host, self.traffic.side_call, store.sessions.add_usage),
            announce,
        )
        self.sessions = OpenSessions()
        self.ledger = Ledger(services)
        self.recall = Recall(store, read_only=options.watch)
        self.compression = Compression(
            services,
            None if options.ephemeral else options.recall,
            keeps_originals=not options.ephemeral,
        )
        self.artifacts = Artifacts(services, ephemeral=options.ephemeral)
        self.checkpoints = Checkpoints(services, self.artifacts)
        self.compactor = Compactor(services, self.checkpoints, self.artifacts)
        self.zipper = Zipper(services, self.ledger, self.probes, self.traffic.compactor_call)

    def settings_changed(self, before: Settings) -> None:
        now = self.services.settings.current
        if (before.compress, before.providers) == (now.compress, now.providers):
            return
        self.compression.writer.look_for_model(afresh=True)
        for session in self.sessions.all():
            if before.compress.model != now.compress.model:
                session.strikes.clear()
                session.resting.clear()
            if not now.compress.enabled or not now.compress.model:
                self.ledger.warn_of_unfolding(session)
