"""Claude Code. Its settings files outrank the environment, and it follows changes to them."""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from turnfold.agents import documents
from turnfold.agents.base import (
    MCP_NAME,
    TURNFOLD,
    ConfigurableAgent,
    Invocation,
    Wishes,
    home_folder,
    mcp_server,
    options,
)
from turnfold.agents.documents import CannotConnect, Document
from turnfold.agents.edits import Edit, without_setup
from turnfold.service.control import Service, upstream_behind
from turnfold.service.plan import Forwarding, ServicePlan
from turnfold_core.runtime import paths
from turnfold_core.settings import tree

BASE_URL = "ANTHROPIC_BASE_URL"
DEFAULT_URL = "https://api.anthropic.com"
_RECALL = f"mcp__{MCP_NAME}__recall"
# With this, it labels subagents and side calls for any base URL, as it does for Anthropic's own.
_LABELS = "CLAUDE_CODE_GATEWAY_HINT_HEADERS"
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS")
_OUTLIVING_FLAGS = {"--bg", "--background", "--tmux"}


class Claude(ConfigurableAgent):
    name = "claude"
    title = "Claude Code"
    caveats = (
        "Claude Code switches Remote Control off behind any custom base URL.",
        "Signing in with a subscription is untested.",
    )

    def folder(self) -> Path:
        return home_folder("CLAUDE_CONFIG_DIR", "~/.claude")

    def routes(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        if flags := _OUTLIVING_FLAGS.intersection(arguments):
            raise CannotConnect(f"{min(flags)} outlives this command; use `turnfold setup claude`")
        chosen = [option.value for option in options(arguments, ["--setting-sources"])]
        default = "" if "--restricted" in arguments else "user,project,local"
        sources = (chosen[-1] if chosen else default).split(",")
        layers = [
            *(self._user_layers() if "user" in sources else []),
            *self._project_layers(sources, is_printing=bool({"-p", "--print"} & {*arguments})),
            _given_settings(arguments),
        ]
        return {self.name: self._route(layers)}

    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan
    ) -> Invocation:
        given = _given_settings(arguments)
        variables = {BASE_URL: plan.address(self.name), _LABELS: "1"}
        allowed = [*tree.get(given, ("permissions", "allow"), []), _RECALL]
        ours = {"env": variables, "permissions": {"allow": allowed}}
        files = {
            "settings": tree.merged(given, ours),
            "mcp-config": {"mcpServers": {MCP_NAME: mcp_server(service)}},
        }
        kept = list(arguments)
        for option in reversed([*options(arguments, ["--settings"])]):
            del kept[option.place]
        for name, content in files.items():
            (path := service.folder / f"{name}.json").write_text(json.dumps(content))
            kept.insert(0, f"--{name}={path}")
        return Invocation(kept, variables)

    def lasting_route(self) -> Forwarding:
        return self._route(self._user_layers())

    def edits(self, route: Forwarding, port: int, service: Service, wishes: Wishes) -> list[Edit]:
        if obstacle := self._obstacle():
            raise CannotConnect(f"{obstacle}; use `turnfold run -- claude` instead")
        file, hook = str(self._settings_file()), self._hook(service)
        state_file, server = str(self._state_file()), mcp_server(service)
        status_line = {"type": "command", "command": shlex.join([*TURNFOLD, "statusline"])}
        edits = [
            Edit(file, ("env", BASE_URL), route.address(port), "send requests to the proxy"),
            Edit(file, ("env", _LABELS), "1", "label subagents and side calls"),
            Edit(file, ("hooks", "SessionStart"), hook, "start the proxy", appends=True),
            Edit(file, ("hooks", "UserPromptSubmit"), hook, "check the proxy", appends=True),
            Edit(file, ("permissions", "allow"), _RECALL, "allow recall", appends=True),
            Edit(state_file, ("mcpServers", MCP_NAME), server, "offer recall"),
        ]
        if wishes.status_line and self.lacks_status_line():
            edits.append(Edit(file, ("statusLine",), status_line, "show savings", is_needed=False))
        return edits

    def lacks_status_line(self) -> bool:
        return "statusLine" not in without_setup(self.folder(), self._settings_file())

    def bypass(self, route: Forwarding, port: int) -> str | None:
        return self.overridden(route, os.environ) or self._obstacle()

    def overridden(self, route: Forwarding, environment: Mapping[str, str]) -> str | None:
        """Our setting outranks the environment, so a key for another server would go astray."""
        url = environment.get(BASE_URL)
        if not url or upstream_behind(url).rstrip("/") == route.upstream.rstrip("/"):
            return None
        if tree.has(without_setup(self.folder(), self._settings_file()), ("env", BASE_URL)):
            return None
        return f"{BASE_URL} in the environment names another server than the proxy sends to"

    def _obstacle(self) -> str | None:
        if documents.read(self._settings_file()).get("disableAllHooks"):
            return "disableAllHooks is set, so nothing would start the proxy"
        return None

    def _route(self, layers: Iterable[Document]) -> Forwarding:
        variables = _variables(layers)
        for switch in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS):
            if str(variables.get(switch, "")).lower() in ("1", "true", "yes", "on"):
                raise CannotConnect(f"{switch} is set, and turnfold does not read those requests")
        return Forwarding(upstream_behind(str(variables.get(BASE_URL) or DEFAULT_URL)), self.title)

    def _settings_file(self) -> Path:
        return self.folder() / "settings.json"

    def _state_file(self) -> Path:
        return home_folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"

    def _user_layers(self) -> list[Document]:
        files = (self._state_file(), self._settings_file())
        return [without_setup(self.folder(), file) for file in files]

    def _project_layers(self, sources: Sequence[str], *, is_printing: bool) -> list[Document]:
        """A cloned repository must not choose where the key goes before the user trusts it."""
        here, layers = Path.cwd(), []
        for source, name in (("project", "settings.json"), ("local", "settings.local.json")):
            for folder in dict.fromkeys([paths.project_root(here), here]):
                if (
                    source not in sources
                    or (file := folder / ".claude" / name).parent == self.folder()
                ):
                    continue
                layer = documents.read(file)
                is_in_force = folder == here and (is_printing or self._is_trusted(here))
                if tree.has(layer, ("env", BASE_URL)) and not is_in_force:
                    raise CannotConnect(f"{file} sets {BASE_URL}, which may not apply here")
                layers.append(layer)
        return layers

    def _is_trusted(self, folder: Path) -> bool:
        key = ("projects", str(folder), "hasTrustDialogAccepted")
        return bool(tree.get(documents.read(self._state_file()), key))

    def _hook(self, service: Service) -> Document:
        """Exit status 2 holds the prompt back. Claude Code would wait on a closed port instead."""
        hook = [sys.executable, "-P", "-m", "turnfold.agents.claude_hook"]
        check = shlex.join([*hook, str(service.folder), str(self.folder())])
        advice = (
            "turnfold's proxy cannot start. Run `turnfold setup claude` again, or take"
            f" {BASE_URL} and turnfold's hooks out of {self._settings_file()}."
        )
        command = f"{check} || {{ echo {shlex.quote(advice)} >&2; exit 2; }}"
        return {"hooks": [{"type": "command", "command": command}]}


def _variables(layers: Iterable[Document]) -> dict[str, Any]:
    variables = dict(os.environ)
    for layer in layers:
        variables |= layer["env"] if isinstance(layer.get("env"), dict) else {}
    return variables


def _given_settings(arguments: Sequence[str]) -> Document:
    """Claude Code heeds only the last `--settings`, which is a file or JSON text."""
    given = [option.value for option in options(arguments, ["--settings"])]
    if not given or given[-1].lstrip().startswith("{"):
        return documents.parse(Path("--settings"), given[-1] if given else None)
    if not (path := Path(given[-1])).is_file():
        raise CannotConnect(f"{path} is not a file")
    return documents.read(path)
