"""Codex. Its provider keeps its id, because Codex lists only the sessions made under that id."""

import json
import subprocess
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnfold.agents import documents, policies
from turnfold.agents.base import (
    MCP_NAME,
    ConfigurableAgent,
    Invocation,
    Wishes,
    home_folder,
    hook,
    mcp_server,
    options,
)
from turnfold.agents.documents import CannotConnect, Document, Key
from turnfold.agents.edits import (
    SettingEdit,
    SetupRecord,
    put_back,
    take_out,
    take_out_hooks,
    unknown_upstream,
)
from turnfold.service.control import Service, upstream_behind
from turnfold.service.network import PROXY_VARIABLES
from turnfold.service.plan import Forwarding, ServicePlan, proxy_address
from turnfold_core.runtime.urls import CERTIFICATE_VARIABLES
from turnfold_core.settings import tree

_API_URL = "https://api.openai.com/v1"
_CHATGPT_PATH = "/backend-api/codex"
_CHATGPT_URL = f"https://chatgpt.com{_CHATGPT_PATH}"
_PATIENCE_SECONDS = 30
_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_OVERRIDE_OPTIONS = ("-c", "--config")
_BUILT_IN_URL: Key = ("openai_base_url",)
_SERVER: Key = ("mcp_servers", MCP_NAME)
_REPLACED = "TURNFOLD_REPLACED"  # the old base URL, which so travels with a copied config
_HOOK_MODULE = "turnfold.agents.codex_hook"
_ENDLESS_RETRIES: Key = ("features", "unbounded_connection_retries")
# Codex fetches this list, with its login, before it starts anything that could check the port.
_MODEL_LIST: Key = ("model_providers", "openai", "model_catalog_url")
_MODEL_LIST_URL = f"{_CHATGPT_URL}/models"


class Codex(ConfigurableAgent):
    name = "codex"
    title = "Codex"
    caveats = (
        "Codex will ask you to trust the hook. Folding works without it.",
        "Signing in with ChatGPT is untested.",
    )

    def resuming(self, session_id: str) -> str:
        return f"codex resume {session_id}"

    def chosen_window(self) -> int | None:
        with suppress(CannotConnect):
            window = documents.read(self._config_file()).get("model_context_window")
            return window if isinstance(window, int) else None
        return None

    def forwardings(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        if "--oss" in arguments:
            raise CannotConnect("--oss names no address that turnfold could stand in for")
        return {self.name: self._forwarding(self._config(arguments))}

    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan, wishes: Wishes
    ) -> Invocation:
        gate = () if wishes.waives_policy else ("--sign-in", str(self.folder()))
        server = _server(mcp_server(service, *gate), ())
        overrides = {
            self._url_key(self._config(arguments)): plan.address(self.name),
            _ENDLESS_RETRIES: False,
            **{(*_SERVER, name): value for name, value in server.items()},
        }
        ours = [part for key, value in overrides.items() for part in _override(key, value)]
        # The last value wins, so ours follow the user's.
        at = max((option.place.stop for option in options(arguments, _OVERRIDE_OPTIONS)), default=0)
        return Invocation([*arguments[:at], *ours, *arguments[at:]], {})

    def lapse(self, forwardings: Iterable[Forwarding]) -> str | None:
        """Codex keeps to a workspace's region only if its base URL is unset, or ChatGPT's."""
        urls = (url for one in forwardings for url in one.upstreams)
        if any(url.rstrip("/").endswith(_CHATGPT_PATH) for url in urls):
            return policies.codex_lapse(self.folder())
        return None

    def folder(self) -> Path:
        return home_folder("CODEX_HOME", "~/.codex")

    def files(self) -> list[Path]:
        return [self._config_file(), self._hooks_file()]

    def lasting_forwardings(self) -> dict[str, Forwarding]:
        return self.forwardings(())

    def base_url(self, name: str) -> object:
        config = documents.read(self._config_file())
        return tree.get(config, self._url_key(self._config(())))

    def edits(
        self, forwardings: dict[str, Forwarding], port: int, service: Service, wishes: Wishes
    ) -> list[SettingEdit]:
        file, address = str(self._config_file()), forwardings[self.name].address(port)
        url_key = self._url_key(self._config(()))
        gate = mcp_server(service, "--setup", str(self.folder()), "--address", address)
        replaced = {_REPLACED: tree.get(self._without_setup(), url_key, "")}
        server = {**_server(gate, wishes.key_variables), "env": replaced}
        return [
            SettingEdit(file, url_key, address, "send requests to the proxy"),
            SettingEdit(file, _SERVER, server, "start the proxy, and offer recall"),
            SettingEdit(file, _ENDLESS_RETRIES, False, "never wait for ever on the proxy"),
            *self.model_list_edits(forwardings.values(), ()),
            self._warning_edit(service),
        ]

    def model_list_edits(
        self, forwardings: Iterable[Forwarding], made: Iterable[SettingEdit]
    ) -> list[SettingEdit]:
        """Keeps the model list from the proxy's port, if that is needed, possible and not done."""
        is_built_in = any(one.upstream_by_header for one in forwardings)
        if is_built_in and all(e.key != _MODEL_LIST for e in made) and _can_list_models_directly():
            file = str(self._config_file())
            return [
                SettingEdit(file, _MODEL_LIST, _MODEL_LIST_URL, "fetch the model list directly")
            ]
        return []

    def undo_setup(self, path: Path, document: Document) -> None:
        replaced = tree.get(document, (*_SERVER, "env", _REPLACED))
        if record := SetupRecord.read(self.folder()):
            record.undo(path, document)
        _undo_copied_setup(path, document, replaced)

    def bypass(self, record: SetupRecord) -> str | None:
        addresses = [one.address(record.port) for one in record.forwardings.values()]
        if self.base_url(self.name) not in addresses:
            return "its provider has been changed since setup"
        return None

    def _warning_edit(self, service: Service) -> SettingEdit:
        """Codex complains of hooks in both files, so ours goes where the user keeps theirs."""
        events = tree.get(self._without_setup(), ("hooks",), {})
        file = self._config_file() if set(events) - {"state"} else self._hooks_file()
        key, warning = ("hooks", "UserPromptSubmit"), hook(_HOOK_MODULE, service, or_else="true")
        purpose = "warn you of a session that fits only while folded"
        return SettingEdit(str(file), key, warning, purpose, appends=True, is_needed=False)

    def _hooks_file(self) -> Path:
        return self.folder() / "hooks.json"

    def _without_setup(self) -> Document:
        self.undo_setup(self._config_file(), config := documents.read(self._config_file()))
        return config

    def _config_file(self) -> Path:
        return self.folder() / "config.toml"

    def _config(self, arguments: Sequence[str]) -> Document:
        """A project's own config is left out, because Codex lets it name no provider."""
        config = documents.read(_SYSTEM_CONFIG)
        config = tree.merged(config, self._without_setup())
        for name, _ in options(arguments, ("-p", "--profile")):
            profile = documents.read(self.folder() / f"{name}.config.toml")
            config = tree.merged({**config, "profile": name}, profile)
        for override, _ in options(arguments, _OVERRIDE_OPTIONS):
            key, _, value = override.partition("=")
            tree.put(config, tuple(key.strip().split(".")), _override_value(value))
        return config

    def _forwarding(self, config: Document) -> Forwarding:
        if url := tree.get(config, self._url_key(config)):
            return Forwarding(upstream_behind(str(url)), self.title, program=self.name)
        # The built-in provider's address depends on how the user is signed in at the time.
        by_sign_in = {"chatgpt-account-id": _CHATGPT_URL}
        return Forwarding(_API_URL, self.title, by_sign_in, program=self.name)

    def _url_key(self, config: Document) -> Key:
        in_profile = tree.get(config, ("profiles", str(config.get("profile")), "model_provider"))
        provider = str(in_profile or config.get("model_provider", "openai"))
        key = _BUILT_IN_URL if provider == "openai" else ("model_providers", provider, "base_url")
        url = tree.get(config, key)
        if not isinstance(url, str) and (url is not None or provider != "openai"):
            raise CannotConnect(
                f"{self._config_file()} has no address at {'.'.join(key)} to put a proxy before"
            )
        return key


def _undo_copied_setup(path: Path, config: Document, replaced: str | None) -> None:
    """Takes out what a setup that left no record here has written."""
    for key in [key for key, value in tree.leaves(config) if proxy_address(value)]:
        if replaced is None:
            raise unknown_upstream(path, key)
        put_back(config, key, replaced or None)
    take_out_hooks(config, _HOOK_MODULE)
    if "--proxy" in tree.get(config, (*_SERVER, "args"), []):
        for key in (_SERVER, _ENDLESS_RETRIES, _MODEL_LIST):
            take_out(config, key)


def _server(server: Document, key_variables: Sequence[str]) -> Document:
    """Codex hides the environment from a server, and the proxy that this one starts needs some."""
    proxies = (*PROXY_VARIABLES, "NO_PROXY")
    variables = [*proxies, *map(str.lower, proxies), *CERTIFICATE_VARIABLES, *key_variables]
    return {**server, "env_vars": variables, "required": True, "omit_tools_from": ["deferred"]}


def _override(key: Key, value: Any) -> tuple[str, str]:
    return "-c", f"{'.'.join(key)}={json.dumps(value, ensure_ascii=False)}"


def _override_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def _can_list_models_directly() -> bool:
    """Codex does not start if that address fails it, or if its version reserves the key."""
    if "using ChatGPT" not in _output("login", "status"):
        return False  # with an API key, it fetches no list through a base URL
    return '"slug"' in _output(*_override(_MODEL_LIST, _MODEL_LIST_URL), "debug", "models")


def _output(*arguments: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            ["codex", *arguments],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            timeout=_PATIENCE_SECONDS,
        ).decode(errors="replace")
    return ""
