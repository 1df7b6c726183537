"""pi and OpenCode load every file in a folder, so their settings need no edit."""

import json
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from turnfold.agents.base import TURNFOLD
from turnfold.agents.documents import read_text
from turnfold.setup.change import Change
from turnfold_core.protocol import UserError

_MARK = "// Written by `turnfold setup`"


def pi_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def _opencode_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "opencode"


@dataclass(frozen=True)
class Plugin:
    host: str

    @property
    def path(self) -> Path:
        folder = pi_folder() / "extensions" if self.host == "pi" else _opencode_folder() / "plugins"
        return folder / "turnfold.js"

    def install(self) -> list[Change]:
        command = [*TURNFOLD, "serve"]
        bundle = files("turnfold.setup").joinpath(f"{self.host}.bundle.js").read_text("utf-8")
        text = f"{_MARK}.\nconst TURNFOLD_COMMAND = {json.dumps(command)};\n{bundle}"
        if (installed := self._installed()) == text:
            return []
        return [Change(self.path, text, f"{'update' if installed else 'add'} the plugin")]

    def remove(self) -> list[Change]:
        return [Change(self.path, None, "delete the plugin")] if self._installed() else []

    def _installed(self) -> str:
        text = read_text(self.path) or ""
        if text and not text.startswith(_MARK):
            raise UserError(f"{self.path} was not written by `turnfold setup`; move it away first")
        return text
