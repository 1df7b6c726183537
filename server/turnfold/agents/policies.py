"""What an organisation loses when an agent that is signed in to it has a base URL.

Neither agent lets a proxy keep it, so such an agent is connected only if the user asks for that.
"""

import base64
import json
from contextlib import suppress
from pathlib import Path

from turnfold.agents import documents
from turnfold_core.settings import tree

WAIVER = "--waive-policy"

_CLAUDE_PLANS = ("team", "enterprise", "claude_team", "claude_enterprise")
_PERSONAL_CHATGPT_PLANS = ("free", "go", "plus", "pro", "prolite", "promax")
_MANAGED_SETTINGS = (
    "Claude Code is signed in to an organisation, and behind a proxy it skips the settings that"
    " the organisation manages on Anthropic's server, such as permission rules"
)
_RESIDENCY = (
    "Codex {} signed in to a ChatGPT workspace, and behind a proxy it does not keep to the"
    " workspace's data residency"
)


def claude_lapse(folder: Path, state_file: Path) -> str | None:
    """On macOS the sign-in is in the keychain, and only the state file names its plan."""
    plans = (
        tree.get(documents.read(state_file), ("oauthAccount", "organizationType")),
        tree.get(
            documents.read(folder / ".credentials.json"), ("claudeAiOauth", "subscriptionType")
        ),
    )
    has_fetched_some = bool(documents.read(folder / "remote-settings.json"))
    return _MANAGED_SETTINGS if has_fetched_some or any(p in _CLAUDE_PLANS for p in plans) else None


def codex_lapse(folder: Path) -> str | None:
    if plan := chatgpt_plan(folder):
        return None if plan in _PERSONAL_CHATGPT_PLANS else _RESIDENCY.format("is")
    store = documents.read(folder / "config.toml").get("cli_auth_credentials_store")
    return _RESIDENCY.format("may be") if store in ("keyring", "auto") else None


def chatgpt_plan(folder: Path) -> str | None:
    """The plan of the ChatGPT sign-in in Codex's file, if that is what it uses."""
    sign_in = documents.read(folder / "auth.json")
    token = tree.get(sign_in, ("tokens", "id_token"))
    if not token or sign_in.get("auth_mode") == "apikey":
        return None
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        return str(claims["https://api.openai.com/auth"]["chatgpt_plan_type"])
    return "unknown"
