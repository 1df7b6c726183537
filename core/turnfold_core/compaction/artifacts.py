"""Debugging files, in a folder for each session and kind."""

import json
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.replies import events_of
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import MASK, mask_json

_HARMLESS_HEADER = re.compile(
    r"accept|user-agent|originator|x-initiator|copilot-vision-request"
    r"|(?:anthropic|openai)-(?:beta|version|intent)"
)
_ACCOUNT_FIELDS = ("user", "user_id", "safety_identifier")
_SEALED = re.compile(r"gAAAA[\w.=-]*|[\w+/=-]{200,}")  # a blob, as an error may quote it


class Artifacts:
    """Each `headers` is the request's, whose secrets a reply or a reason may quote."""

    def __init__(self, services: Services, *, ephemeral: bool) -> None:
        self._services = services
        self._ephemeral = ephemeral
        self._has_failed = False

    def host_request(
        self, session: Session, url: str, headers: Mapping[str, str], body: Body
    ) -> None:
        if session.first_time("began"):
            self.lifecycle(session.id, "session began")
        self.provider_request(session.id, url, headers, body)

    def provider_request(
        self, session_id: str, url: str, headers: Mapping[str, str], body: Body
    ) -> None:
        if self._services.settings.current.compaction.log_provider_payloads:
            data = {"url": url, "headers": dict(headers), "body": body.value()}
            self._write(session_id, "provider-requests", "provider-request", data, headers)

    def compact_response(
        self, session_id: str, url: str, headers: Mapping[str, str], reply: str | Exception
    ) -> None:
        if self._services.settings.current.compaction.log_compact_responses:
            data: Json = {"url": url}
            data |= (
                {"events": events_of(reply)} if isinstance(reply, str) else {"error": str(reply)}
            )
            self._write(session_id, "compact-responses", "compact-response", data, headers)

    def event(
        self, session_id: str, event: str, headers: Mapping[str, str], **details: object
    ) -> None:
        if self._services.settings.current.compaction.debug:
            data = {"event": event, **details}
            self._write(session_id, "compaction-events", "compaction-event", data, headers)

    def lifecycle(self, session_id: str, event: str) -> None:
        if self._services.settings.current.compaction.debug:
            self._write(session_id, "lifecycle", "lifecycle", {"event": event}, {})

    def _write(
        self, session_id: str, folder_name: str, kind: str, data: Json, headers: Mapping[str, str]
    ) -> None:
        if self._ephemeral:
            return
        settings = self._services.settings.current.compaction
        now = datetime.now(UTC)
        envelope = {
            "extension": "turnfold",
            "kind": kind,
            "timestamp": now.isoformat(),
            "cwd": self._services.store.database.project,
            "sessionId": session_id,
            "redaction": {"enabled": settings.redact_sensitive_data},
            "data": _redacted(data, headers) if settings.redact_sensitive_data else data,
        }
        root = Path(settings.artifact_root or paths.state_folder() / "artifacts")
        session = session_folder(root, session_id)
        file = (
            session
            / folder_name
            / f"{now:%Y-%m-%dT%H-%M-%S-%fZ}-{secrets.token_hex(2)}-{kind}.json"
        )
        try:
            for folder in (root, session.parent, session, file.parent):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            file.touch(mode=0o600)
            file.write_text(json.dumps(envelope, indent=2))
        except OSError as error:
            if not self._has_failed:
                self._services.callbacks.warn(
                    f"Debugging files cannot be written under {root}: {error.strerror}"
                )
            self._has_failed = True


def session_folder(root: Path, session_id: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9._-]|^\.|(?<=\.)\.", "-", session_id)[:120]
    return root / "sessions" / (name or "no-session")


def _redacted(data: Json, headers: Mapping[str, str]) -> Json:
    """A gateway may take its key in any header, so all but the harmless ones count as secret."""
    values = (value for name, value in headers.items() if not _HARMLESS_HEADER.fullmatch(name))
    known = {secret for value in values if len(secret := value.rpartition(" ")[2]) > 5}

    def scrubbed(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: scrubbed(member, key) for key, member in value.items()}
        if isinstance(value, list):
            return [scrubbed(element, field) for element in value]
        if not isinstance(value, str):
            return value
        for secret in known:
            value = value.replace(secret, MASK)
        if field == "url":
            return re.sub(r"(?<=//)[^/]*@|\?.*", "", value)
        return MASK if field in _ACCOUNT_FIELDS else _SEALED.sub(MASK, value)

    masked: Json = mask_json(scrubbed(data, ""))
    return masked
