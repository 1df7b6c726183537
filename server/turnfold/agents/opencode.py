"""OpenCode 1 and 2, which take a plugin from the settings in a variable."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from turnfold import plugins
from turnfold.agents import documents
from turnfold.agents.base import TURNFOLD, Invocation, PluginAgent, home_folder, options
from turnfold.agents.documents import CannotConnect

_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_PATIENCE_SECONDS = 60
# Version 2 would otherwise use a background service, which sees no variable of this start's.
_OWN_SERVER = "--standalone"
_SERVING = ("acp", "serve")  # these are a server of their own, and refuse that flag
_MANAGING = (
    *("api", "auth", "debug", "mcp", "models", "pair", "plugin", "reload", "session", "stats"),
    *("uninstall", "update", "upgrade"),
)
_WITH_VALUE = ("--completions", "--log-level", "--prompt", "--session", "-s")


class OpenCode(PluginAgent):
    name = "opencode"
    title = "OpenCode"

    def plugin_files(self) -> dict[str, Path]:
        """Where `setup` puts each bundle. Version 1 looks only at files, and so sees the first."""
        folder = home_folder("XDG_CONFIG_HOME", "~/.config") / "opencode" / "plugins"
        if not (folder / "turnfold.js").exists():  # version 1 would load both
            folder = home_folder("OPENCODE_CONFIG_DIR", str(folder.parent)) / "plugins"
        return {
            "opencode": folder / "turnfold.js",
            "opencode-toasts": folder / "turnfold-toasts" / "tui.js",
        }

    def invocation(self, program: str, arguments: Sequence[str], folder: Path) -> Invocation:
        command = _command(arguments)
        if command in _MANAGING:
            return Invocation(list(arguments), {})
        if command in ("attach", "service") or any(options(arguments, ["--attach", "--server"])):
            fix = "run `turnfold setup opencode` where that server runs"
            raise CannotConnect(f"another server makes its model requests; {fix}")
        if command not in _SERVING and _OWN_SERVER not in arguments and major_version(program) > 1:
            arguments = [_OWN_SERVER, *arguments]
        if self.plugin_files()["opencode"].exists():
            return Invocation(list(arguments), {})
        settings = documents.parse(Path(_SETTINGS), os.environ.get(_SETTINGS))
        if not isinstance(theirs := settings.get("plugin", []), list):
            raise CannotConnect(f"`plugin` in {_SETTINGS} is not a list")
        settings["plugin"] = [*theirs, _write_plugin(folder / "turnfold").as_uri()]
        return Invocation(list(arguments), {_SETTINGS: json.dumps(settings)})


def major_version(program: str) -> int:
    """Both versions are installed under one name."""
    try:
        answer = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise CannotConnect(f"`{program} --version` does not answer") from error
    if not (version := re.search(rb"(\d+)\.\d+\.\d+", answer.stdout)):
        raise CannotConnect(f"`{program} --version` names no version")
    return int(version[1])


def _command(arguments: Sequence[str]) -> str | None:
    """The first argument that is no option or value of one. It may also be a project's folder."""
    plain = (
        argument
        for before, argument in pairwise(["", *arguments])
        if not argument.startswith("-") and before not in _WITH_VALUE
    )
    return next(plain, None)


def _write_plugin(folder: Path) -> Path:
    """As a folder, since version 2 takes no single file from its settings."""
    folder.mkdir()
    for name, bundle in (("index.js", "opencode"), ("tui.js", "opencode-toasts")):
        (folder / name).write_text(plugins.source(bundle, TURNFOLD, folds_by_default=True), "utf-8")
    return folder
