"""Claude Code's settings files, whose `env` outranks the environment."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from turnfold.agents import claude_clouds, documents
from turnfold.agents.base import MCP_NAME, options
from turnfold.agents.documents import CannotConnect, Document
from turnfold.agents.edits import SetupRecord, put_back, take_out, take_out_hooks, unknown_upstream
from turnfold.service.plan import proxy_address
from turnfold_core.runtime import paths
from turnfold_core.settings import tree

BASE_URL = "ANTHROPIC_BASE_URL"
DEFAULT_URL = "https://api.anthropic.com"
SERVER_VARIABLES = (BASE_URL, *claude_clouds.SERVER_VARIABLES)
RECALL = f"mcp__{MCP_NAME}__recall"
HOOK_MODULE = "turnfold.agents.claude_hook"
# With this, it labels subagents and side calls for any base URL, as it does for Anthropic's own.
LABELS = "CLAUDE_CODE_GATEWAY_HINT_HEADERS"
# What the settings gave each variable before we set it, as JSON. It travels with a copied file.
REPLACED = "TURNFOLD_REPLACED"


@dataclass(frozen=True)
class ClaudeSettings:
    environment: Mapping[str, str]
    """The one that Claude Code starts in."""

    @property
    def folder(self) -> Path:
        return self._chosen_folder() or self._home() / ".claude"

    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.json"

    @property
    def state_file(self) -> Path:
        return (self._chosen_folder() or self._home()) / ".claude.json"

    def without_setup(self, path: Path) -> Document:
        self.undo_setup(path, document := documents.read(path))
        return document

    def undo_setup(self, path: Path, document: Document) -> None:
        replaced = replaced_variables(_env(document))
        if record := SetupRecord.read(self.folder):
            record.undo(path, document)
        _undo_copied_setup(path, document, replaced)

    def of_user(self) -> Document:
        """The settings that apply in any folder, as they would be without a setup."""
        return _merged(map(self.without_setup, (self.state_file, self.settings_file)))

    def of_start(self, arguments: Sequence[str], here: Path) -> Document:
        """The settings that apply to one start, as they would be without a setup."""
        chosen = [option.value for option in options(arguments, ["--setting-sources"])]
        default = "" if "--restricted" in arguments else "user,project,local"
        sources = (chosen[-1] if chosen else default).split(",")
        user = self.of_user() if "user" in sources else {}
        project = self._project_layers(sources, here, is_printing(arguments))
        return _merged([user, *project, given_settings(arguments, here)])

    def variables(self, settings: Document) -> dict[str, str]:
        return {**self.environment, **{name: str(value) for name, value in _env(settings).items()}}

    def _project_layers(
        self, sources: Sequence[str], here: Path, is_printing: bool
    ) -> Iterator[Document]:
        """A cloned repository must not choose where the key goes before the user trusts it."""
        folders = dict.fromkeys([paths.project_root(here), here])
        for source, name in (("project", "settings.json"), ("local", "settings.local.json")):
            for folder in folders:
                file = folder / ".claude" / name
                if source not in sources or file.parent == self.folder:
                    continue
                if not (layer := documents.read(file)):
                    continue
                if folder == here and (is_printing or any(map(self._is_trusted, folders))):
                    yield layer
                elif chosen := [name for name in SERVER_VARIABLES if name in _env(layer)]:
                    raise CannotConnect(f"{file} sets {chosen[0]}, which may not apply here")

    def _is_trusted(self, folder: Path) -> bool:
        key = ("projects", str(folder), "hasTrustDialogAccepted")
        return bool(tree.get(documents.read(self.state_file), key))

    def _chosen_folder(self) -> Path | None:
        chosen = self.environment.get("CLAUDE_CONFIG_DIR")
        return Path(chosen).expanduser().absolute() if chosen else None

    def _home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())


def is_printing(arguments: Sequence[str]) -> bool:
    return "-p" in arguments or "--print" in arguments


def given_settings(arguments: Sequence[str], here: Path) -> Document:
    """Reads the last `--settings`, the only one that counts, which is a file or JSON text."""
    given = [option.value for option in options(arguments, ["--settings"])]
    if not given or given[-1].lstrip().startswith("{"):
        return documents.parse(Path("--settings"), given[-1] if given else None)
    if not (path := here / given[-1]).is_file():
        raise CannotConnect(f"{path} is not a file")
    return documents.read(path)


def replacing(settings: Document, variables: Mapping[str, str]) -> dict[str, str]:
    """Adds to `variables` a note of what they replace in `settings`."""
    return {**variables, REPLACED: json.dumps({n: _env(settings).get(n) for n in variables})}


def replaced_variables(variables: Mapping[str, Any]) -> dict[str, str | None]:
    with suppress(KeyError, ValueError, TypeError):
        return dict(json.loads(variables[REPLACED]))
    return {}


def _undo_copied_setup(path: Path, document: Document, replaced: dict[str, str | None]) -> None:
    """Takes out what a setup that left no record here has written."""
    if addresses := [name for name in SERVER_VARIABLES if proxy_address(_env(document).get(name))]:
        if unknown := [name for name in addresses if name not in replaced]:
            raise unknown_upstream(path, ("env", unknown[0]))
        for name, value in {**replaced, REPLACED: None, LABELS: None}.items():
            put_back(document, ("env", name), value)
        take_out(document, ("permissions", "allow"), RECALL)
        if "-P -m turnfold statusline" in str(document.get("statusLine")):
            take_out(document, ("statusLine",))
    take_out_hooks(document, HOOK_MODULE)
    if "--proxy" in str(tree.get(document, ("mcpServers", MCP_NAME))):
        take_out(document, ("mcpServers", MCP_NAME))


def _merged(layers: Iterable[Document]) -> Document:
    return reduce(tree.merged, layers, {})


def _env(settings: Document) -> Document:
    return env if isinstance(env := settings.get("env"), dict) else {}
