"""Points Codex's current provider at the proxy.

The provider keeps its id, because Codex lists only the sessions that were made under that id.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import tomlkit
from pydantic import BaseModel, ValidationError
from tomlkit.exceptions import TOMLKitError

from turnfold.setup.change import Change, read
from turnfold_core.protocol import UserError
from turnfold_core.runtime.urls import same_server
from turnfold_core.settings import tree

DEFAULT_PORT = 8787
_API_URL = "https://api.openai.com/v1"
_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_BOM = "\ufeff"


class _Redirect(BaseModel):
    """What setup did, kept beside the config so that it can be undone."""

    key: tuple[str, ...]
    before: str | None
    after: str


class Codex:
    def __init__(self, port: int) -> None:
        folder = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
        self._port = port
        self._path, self._record = folder / "config.toml", folder / "turnfold-setup.json"
        self._text = read(self._path)

    def install(self) -> list[Change]:
        config = self._as_before_setup()
        key, url = self._url_key(config), f"http://127.0.0.1:{self._port}"
        before = tree.get(config, key)
        if before and same_server(before, url):
            raise UserError(f"Codex's provider is itself at {url}; choose another --port")
        redirect = _Redirect(key=key, before=before and str(before), after=url)
        tree.put(config, key, url)
        if (text := self._dumped(config)) == self._text:
            return []
        return [
            Change(self._record, redirect.model_dump_json(), "record how to undo this"),
            Change(self._path, text, f'set {".".join(key)} = "{url}"'),
        ]

    def remove(self) -> list[Change]:
        if not self._redirect():
            return []
        text = self._dumped(self._as_before_setup())
        restoring = Change(self._path, text, "restore the provider's address")
        forgetting = Change(self._record, None, "delete the record")
        return [forgetting] if text == self._text else [restoring, forgetting]

    def proxy_command(self) -> str:
        config = self._as_before_setup()
        upstream = tree.get(config, self._url_key(config)) or _built_in_url()
        port = [] if self._port == DEFAULT_PORT else ["--port", str(self._port)]
        return shlex.join(["turnfold", "proxy", "--upstream", str(upstream), *port])

    def _as_before_setup(self) -> tomlkit.TOMLDocument:
        """An address that the user has changed since stays as it is."""
        try:
            config = tomlkit.parse(self._text.removeprefix(_BOM))
        except TOMLKitError as error:
            raise UserError(f"{self._path} is not valid TOML: {error}") from error
        if (done := self._redirect()) and tree.get(config, done.key) == done.after:
            if done.before is None:
                tree.drop(config, done.key)
            else:
                tree.put(config, done.key, done.before)
        return config

    def _redirect(self) -> _Redirect | None:
        try:
            return _Redirect.model_validate_json(text) if (text := read(self._record)) else None
        except ValidationError:
            raise UserError(
                f"{self._record} is damaged; delete it and check {self._path}"
            ) from None

    def _url_key(self, config: tomlkit.TOMLDocument) -> tuple[str, ...]:
        in_profile = tree.get(config, ("profiles", str(config.get("profile")), "model_provider"))
        provider = str(in_profile or config.get("model_provider", "openai"))
        key = (
            ("openai_base_url",)
            if provider == "openai"
            else ("model_providers", provider, "base_url")
        )
        url = tree.get(config, key)
        if not isinstance(url, str) and (url is not None or provider != "openai"):
            raise UserError(f"{self._path} has no address at {'.'.join(key)} to put a proxy before")
        return key

    def _dumped(self, config: tomlkit.TOMLDocument) -> str:
        return (_BOM if self._text.startswith(_BOM) else "") + config.as_string()


def _built_in_url() -> str:
    """It depends on how the user signed in, which Codex can say without showing a credential."""
    if not (codex := shutil.which("codex")):
        return _API_URL
    status = subprocess.run([codex, "login", "status"], capture_output=True, check=False)
    return _CHATGPT_URL if b"using ChatGPT" in status.stdout + status.stderr else _API_URL
