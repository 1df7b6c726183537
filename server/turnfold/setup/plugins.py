"""pi and OpenCode load every plugin in a folder, so their settings need no edit."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnfold import plugins
from turnfold.agents.base import TURNFOLD
from turnfold.agents.documents import read_text
from turnfold.agents.opencode import OpenCode
from turnfold.agents.pi import Pi
from turnfold.setup.change import Change
from turnfold_core.protocol import UserError

HOSTS: dict[str, Pi | OpenCode] = {host.name: host for host in (Pi(), OpenCode())}


def pi_folder() -> Path:
    return Pi().folder()


@dataclass(frozen=True)
class Plugin:
    host: str

    def install(self) -> list[Change]:
        return [
            Change(path, text, f"{'update' if installed else 'add'} the plugin")
            for bundle, path in HOSTS[self.host].plugin_files().items()
            if (installed := _installed(path)) != (text := plugins.source(bundle, TURNFOLD))
        ]

    def remove(self) -> list[Change]:
        paths = HOSTS[self.host].plugin_files().values()
        return [_Removal(path, None, "delete the plugin") for path in paths if _installed(path)]


class _Removal(Change):
    def apply(self) -> None:
        super().apply()
        if self.path.parent.name.startswith("turnfold"):
            with suppress(OSError):
                self.path.parent.rmdir()  # OpenCode 2 takes an empty folder for a broken plugin


def _installed(path: Path) -> str:
    text = read_text(path) or ""
    if text and not text.startswith(plugins.MARK):
        raise UserError(f"{path} was not written by `turnfold setup`; move it away first")
    return text
