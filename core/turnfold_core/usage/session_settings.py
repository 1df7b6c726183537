"""What a session folds with now, as another process can tell.

An agent may bring its own options, defaults and settings files, which an editor never sees. So its
sidecar records each setting with its source, and the reader lays today's files over that.
"""

from typing import Any, NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.handoff.reasons import DISABLED, OFF
from turnfold_core.protocol import Strategy
from turnfold_core.settings.layers import DEFAULT, SOURCES, LayeredSettings
from turnfold_core.store.sessions import SettingRow


class Folding(NamedTuple):
    enabled: bool
    model: str | None
    strategy: Strategy

    @staticmethod
    def under(settings: LayeredSettings) -> "Folding":
        compress = settings.current.compress
        return Folding(compress.enabled, compress.model, compress.strategy)

    @property
    def why_off(self) -> str | None:
        return DISABLED if not self.enabled else None if self.model else OFF


def recorded(settings: LayeredSettings, defaults: Json) -> dict[str, SettingRow]:
    """Each setting with its source. `defaults` are this sidecar's, which lie under every file."""
    return {
        name: SettingRow(
            getattr(settings.current.compress, name),
            settings.source_of(("compress", name)),
            defaults.get("compress", {}).get(name),
        )
        for name in Folding._fields
    }


def brought_up_to_date(rows: dict[str, SettingRow], files: LayeredSettings) -> Folding:
    """What a session recorded, under whatever its project's `files` now say with more force."""

    def value(name: str) -> Any:
        used, source, default = rows.get(name, (None, DEFAULT, None))
        source_now = files.source_of(("compress", name))
        if source not in files.paths and SOURCES.index(source) > SOURCES.index(source_now):
            return used
        is_unset = source_now == DEFAULT and default is not None
        return default if is_unset else getattr(files.current.compress, name)

    return Folding(*map(value, Folding._fields))
