"""Claude Code. It follows changes to its settings, and may start without running any hook."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from turnfold.agents import claude_clouds, documents, policies
from turnfold.agents.base import (
    MCP_NAME,
    TURNFOLD,
    ConfigurableAgent,
    Invocation,
    Wishes,
    hook,
    mcp_server,
    options,
)
from turnfold.agents.claude_clouds import ChosenCloud
from turnfold.agents.claude_settings import (
    BASE_URL,
    DEFAULT_URL,
    HOOK_MODULE,
    LABELS,
    RECALL,
    REPLACED,
    ClaudeSettings,
    given_settings,
    is_printing,
    replacing,
)
from turnfold.agents.documents import CannotConnect, Document
from turnfold.agents.edits import SettingEdit, SetupRecord
from turnfold.service.control import Service, upstream_behind
from turnfold.service.plan import Forwarding, ServicePlan
from turnfold_core.settings import tree

if TYPE_CHECKING:
    import psutil

_SETTINGS = ClaudeSettings(os.environ)
_OUTLIVING_FLAGS = {"--bg", "--background", "--tmux"}


class Claude(ConfigurableAgent):
    name = "claude"
    title = "Claude Code"
    if_unseen = "see with /status whether managed settings give it another base URL"
    caveats = (
        "Claude Code switches Remote Control off behind any custom base URL.",
        "Signing in with a subscription is untested.",
    )
    can_be_kept_warm = True

    def resuming(self, session_id: str) -> str:
        return f"claude --resume {session_id}"

    def forwardings(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        if flags := _OUTLIVING_FLAGS.intersection(arguments):
            raise CannotConnect(f"{min(flags)} outlives this command; use `turnfold setup claude`")
        return self._forwardings(_SETTINGS.of_start(arguments, Path.cwd()))

    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan, wishes: Wishes
    ) -> Invocation:
        given = given_settings(arguments, Path.cwd())
        settings = _SETTINGS.of_start(arguments, Path.cwd())
        variables = {name: plan.address(name) for name in plan.routes} | _cloud_variables(settings)
        ours = tree.merged(given, {"env": {**replacing(settings, variables), LABELS: "1"}})
        # A hook costs a little time, so each is added only where it has work to do.
        is_needed = {
            "SessionStart": any(cloud.is_signed for cloud in _clouds(settings)),
            "UserPromptSubmit": not is_printing(arguments),
        }
        check = hook(HOOK_MODULE, service, "run", *[policies.WAIVER] * wishes.waives_policy)
        additions = {("hooks", event): check for event in filter(is_needed.get, is_needed)}
        for key, value in {**additions, ("permissions", "allow"): RECALL}.items():
            tree.put(ours, key, [*tree.get(given, key, []), value])
        files = {"settings": ours, "mcp-config": {"mcpServers": {MCP_NAME: mcp_server(service)}}}
        kept = list(arguments)
        for option in reversed([*options(arguments, ["--settings"])]):
            del kept[option.place]
        for name, content in files.items():
            (path := service.folder / f"{name}.json").write_text(json.dumps(content))
            kept.insert(0, f"--{name}={path}")
        return Invocation(kept, {})

    def lapse(self, forwardings: Iterable[Forwarding]) -> str | None:
        if not any(one.upstream.rstrip("/") == DEFAULT_URL for one in forwardings):
            return None  # it has a base URL already, or a cloud
        return policies.claude_lapse(self.folder(), _SETTINGS.state_file)

    def variables_in(self, process: "psutil.Process") -> Mapping[str, str]:
        own = ClaudeSettings(process.environ())
        return own.variables(own.of_start(process.cmdline()[1:], Path(process.cwd())))

    def folder(self) -> Path:
        return _SETTINGS.folder

    def files(self) -> list[Path]:
        return [_SETTINGS.settings_file, _SETTINGS.state_file]

    def lasting_forwardings(self) -> dict[str, Forwarding]:
        """With TLS, since `--bare` skips the hook that would check whose port it is."""
        forwardings = self._forwardings(_SETTINGS.of_user())
        return {name: replace(one, scheme="https") for name, one in forwardings.items()}

    def base_url(self, name: str) -> object:
        return tree.get(documents.read(_SETTINGS.settings_file), ("env", name))

    def edits(
        self, forwardings: dict[str, Forwarding], port: int, service: Service, wishes: Wishes
    ) -> list[SettingEdit]:
        from turnfold.agents import claude_trust  # `run` need not wait for it

        if obstacle := self._obstacle():
            raise CannotConnect(f"{obstacle}; use `turnfold run -- claude` instead")
        by_purpose = {
            "send requests to the proxy": {n: one.address(port) for n, one in forwardings.items()},
            "let that address apply": _cloud_variables(_SETTINGS.of_user()),
            "trust the proxy too": claude_trust.variables(service),
        }
        variables = {name: value for some in by_purpose.values() for name, value in some.items()}
        replaced = replacing(_SETTINGS.without_setup(_SETTINGS.settings_file), variables)[REPLACED]
        by_purpose["note what those replace"] = {REPLACED: replaced}
        by_purpose["label subagents and side calls"] = {LABELS: "1"}
        file, gate = str(_SETTINGS.settings_file), self._gate(service, forwardings)
        edits = [
            *(
                SettingEdit(file, ("env", name), value, purpose)
                for purpose, some in by_purpose.items()
                for name, value in some.items()
            ),
            SettingEdit(file, ("hooks", "SessionStart"), gate, "start the proxy", appends=True),
            SettingEdit(file, ("hooks", "UserPromptSubmit"), gate, "check the proxy", appends=True),
            SettingEdit(file, ("permissions", "allow"), RECALL, "allow recall", appends=True),
            SettingEdit(
                str(_SETTINGS.state_file),
                ("mcpServers", MCP_NAME),
                mcp_server(service),
                "offer recall",
            ),
        ]
        if wishes.status_line and self.lacks_status_line():
            status_line = {"type": "command", "command": shlex.join([*TURNFOLD, "statusline"])}
            edits.append(
                SettingEdit(file, ("statusLine",), status_line, "show savings", is_needed=False)
            )
        return edits

    def prepare(self, service: Service) -> None:
        from turnfold.agents import claude_trust

        claude_trust.write(service, _SETTINGS.variables(_SETTINGS.of_user()))

    def undo_setup(self, path: Path, document: Document) -> None:
        _SETTINGS.undo_setup(path, document)

    def lacks_status_line(self) -> bool:
        return "statusLine" not in _SETTINGS.without_setup(_SETTINGS.settings_file)

    def bypass(self, record: SetupRecord) -> str | None:
        variables = _SETTINGS.variables(settings := _SETTINGS.of_user())
        claude_clouds.check_login(variables, settings)
        served = {one.route for one in record.forwardings.values()}
        in_use: dict[str | None, str] = {cloud.route: cloud.title for cloud in _clouds(settings)}
        for route, title in (in_use or {None: "Anthropic's API"}).items():
            if route not in served:
                return f"it has been switched to {title} since setup"
        return overridden(record, variables) or self._obstacle()

    def _obstacle(self) -> str | None:
        if documents.read(_SETTINGS.settings_file).get("disableAllHooks"):
            return "disableAllHooks is set, so nothing would start the proxy"
        return None

    def _forwardings(self, settings: Document) -> dict[str, Forwarding]:
        claude_clouds.check_login(variables := _SETTINGS.variables(settings), settings)
        servers: list[tuple[str, str, str | None]] = [
            (cloud.variable, cloud.upstream, cloud.route) for cloud in _clouds(settings)
        ]
        direct = (BASE_URL, variables.get(BASE_URL) or DEFAULT_URL, None)
        return {
            name: Forwarding(upstream_behind(url), self.title, program=self.name, route=route)
            for name, url, route in servers or [direct]
        }

    def _gate(self, service: Service, variables: Iterable[str]) -> Document:
        """A hook that holds the prompt back if it fails, lest it wait on a closed port."""
        advice = (
            "turnfold's proxy cannot start. If turnfold is being upgraded, send the prompt again."
            f" Otherwise run `turnfold setup claude`, or take {' and '.join(variables)} and"
            f" turnfold's hooks out of {_SETTINGS.settings_file}."
        )
        holding_back = f"echo {shlex.quote(advice)} >&2; exit 2"
        return hook(HOOK_MODULE, service, str(self.folder()), or_else=holding_back)


def overridden(record: SetupRecord, own_variables: Mapping[str, str]) -> str | None:
    """Says so if Claude Code, left to itself, would use another server than the proxy does.

    Our setting outranks the environment, so a key for that server would go astray.
    """
    clouds = {cloud.route: cloud for cloud in claude_clouds.chosen(own_variables)}
    for forwarding in record.forwardings.values():
        if cloud := clouds.get(forwarding.route or ""):
            behind = cloud._replace(upstream=upstream_behind(cloud.upstream))
            if not behind.is_served_by(forwarding.upstream):
                return f"its variables name another server on {cloud.title} than the proxy sends to"
        elif not (clouds or forwarding.route):
            url = own_variables.get(BASE_URL) or forwarding.upstream
            if upstream_behind(url).rstrip("/") != forwarding.upstream.rstrip("/"):
                return f"{BASE_URL} in the environment names another server than the proxy sends to"
    return None


def _clouds(settings: Document) -> list[ChosenCloud]:
    return claude_clouds.chosen(_SETTINGS.variables(settings))


def _cloud_variables(settings: Document) -> dict[str, str]:
    return {name: value for cloud in _clouds(settings) for name, value in cloud.variables.items()}
