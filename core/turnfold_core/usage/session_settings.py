"""What a session folds with now, as another process can tell.

An agent may bring its own options, defaults and settings files, which an editor never sees. So its
sidecar records each setting with its source, and the reader lays today's files over that.
"""

from typing import Any, NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.handoff.reasons import DISABLED, OFF
from turnfold_core.protocol import Strategy
from turnfold_core.settings.layers import OPTIONS, LayeredSettings
from turnfold_core.store.sessions import SettingRow


class Folding(NamedTuple):
    enabled: bool
    model: str | None
    strategy: Strategy

    @property
    def why_off(self) -> str | None:
        return DISABLED if not self.enabled else None if self.model else OFF


def recorded(settings: LayeredSettings, defaults: Json) -> dict[str, SettingRow]:
    """`defaults` are this sidecar's own, which lie under every file."""
    sources = {OPTIONS: "options", **{str(path): scope for scope, path in settings.paths.items()}}
    return {
        name: SettingRow(
            getattr(settings.current.compress, name),
            sources.get(settings.origins.get(("compress", name), ""), "host"),
            defaults.get("compress", {}).get(name),
        )
        for name in Folding._fields
    }


def present(settings: LayeredSettings, rows: dict[str, SettingRow], *, is_nested: bool) -> Folding:
    """A nested session has a project file of its own, which `settings` does not read."""

    def value(name: str) -> Any:
        ours = getattr(settings.current.compress, name)
        used, source, default = rows.get(name, (None, "global", None))
        if source == "options" or (source == "project" and is_nested):
            return used
        if ("compress", name) in settings.origins:
            return ours
        return used if source == "host" else ours if default is None else default

    return Folding(*map(value, Folding._fields))
