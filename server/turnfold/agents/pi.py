"""pi, which takes an extension as an argument."""

from collections.abc import Sequence
from pathlib import Path

from turnfold import plugins
from turnfold.agents.base import TURNFOLD, Invocation, PluginAgent, home_folder, options

# These manage pi's own files, and must be the first argument.
_COMMANDS = ("auth", "config", "install", "list", "mcp", "remove", "uninstall", "update")


class Pi(PluginAgent):
    name = title = "pi"

    def folder(self, arguments: Sequence[str] = ()) -> Path:
        """Where its settings are."""
        given = [option.value for option in options(arguments, ["--agent-dir"])]
        if given:
            return Path(given[-1]).expanduser().absolute()
        return home_folder("PI_CODING_AGENT_DIR", "~/.pi/agent")

    def plugin_files(self, arguments: Sequence[str] = ()) -> dict[str, Path]:
        """Where `setup` puts each bundle."""
        return {"pi": self.folder(arguments) / "extensions" / "turnfold.js"}

    def invocation(self, program: str, arguments: Sequence[str], folder: Path) -> Invocation:
        if arguments and arguments[0] in _COMMANDS:
            return Invocation(list(arguments), {})
        # pi loads one path once, but two copies would both register `recall`.
        if not (plugin := self.plugin_files(arguments)["pi"]).exists():
            plugin = folder / "turnfold.js"
            plugin.write_text(plugins.source("pi", TURNFOLD, folds_by_default=True), "utf-8")
        return Invocation(["--extension", str(plugin), *arguments], {})
