"""Gemini CLI. Only its settings files can name an MCP server, so `run` cannot offer it recall."""

import os
from collections.abc import Sequence
from pathlib import Path

from turnfold.agents.base import Invocation, ProxiedAgent, Wishes, home_folder
from turnfold.agents.documents import CannotConnect, Document, nearest_env_file, read
from turnfold.service.control import Service, upstream_behind
from turnfold.service.plan import Forwarding, ServicePlan
from turnfold_core.settings import tree

BASE_URL = "GOOGLE_GEMINI_BASE_URL"
DEFAULT_URL = "https://generativelanguage.googleapis.com"
_SIGN_IN = ("security", "auth", "selectedType")


class GeminiCli(ProxiedAgent):
    name = "gemini"
    title = "Gemini CLI"
    if_unseen = "sign in with an API key, with /auth"
    compacting = "run /compress"

    def resuming(self, session_id: str) -> str:
        return "gemini --resume"  # its requests name no session

    def forwardings(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        settings = tree.merged(_settings(_home() / ".gemini"), _settings(Path(".gemini")))
        # With none chosen, a base URL in the environment would choose one for the user.
        if tree.get(settings, _SIGN_IN) not in ("gemini-api-key", "gateway"):
            raise CannotConnect("only the API-key sign-in is folded, once it is chosen with /auth")
        is_boxed = {"-s", "--sandbox"}.intersection(arguments) or os.environ.get("GEMINI_SANDBOX")
        if is_boxed or tree.get(settings, ("tools", "sandbox")):
            raise CannotConnect("its sandbox may not reach this machine's loopback")
        url = os.environ.get(BASE_URL) or _from_env_file(arguments) or DEFAULT_URL
        return {self.name: Forwarding(upstream_behind(url), self.title)}

    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan, wishes: Wishes
    ) -> Invocation:
        return Invocation(list(arguments), {BASE_URL: plan.address(self.name)})


def _home() -> Path:
    return home_folder("GEMINI_CLI_HOME", "~")


def _settings(folder: Path) -> Document:
    return read(folder / "settings.json")


def _from_env_file(arguments: Sequence[str]) -> str | None:
    """Gemini CLI reads the nearest `.env`, and heeds its address only in a trusted folder."""
    folders = (Path.cwd(), *Path.cwd().parents, _home())
    file, variables = nearest_env_file(folders, ".gemini/.env", ".env")
    url: str | None = variables.get(BASE_URL)
    if url and not _is_trusted(arguments):
        raise CannotConnect(f"{file} sets {BASE_URL}, which may not apply here")
    return url


def _is_trusted(arguments: Sequence[str]) -> bool:
    if "--skip-trust" in arguments or os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    verdicts = read(_home() / ".gemini" / "trustedFolders.json")
    nearest = filter(None, map(verdicts.get, map(str, (Path.cwd(), *Path.cwd().parents))))
    return next(nearest, None) in ("TRUST_FOLDER", "TRUST_PARENT")
