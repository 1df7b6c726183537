"""The checkpoints that this project has made: finding, replaying, retiring and restoring them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from turnfold_core.apis import families
from turnfold_core.compaction import replay, wire
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoint import Checkpoint, Owner
from turnfold_core.compaction.locate import Place, locate
from turnfold_core.contract import Entry, EntryAddedParams, Usage
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.request import Request
from turnfold_core.services import Services
from turnfold_core.session import Session


class Replayed(NamedTuple):
    request: Request
    place: Place | None = None
    native_id: str | None = None  # set when the provider's own window is in the request
    headers: dict[str, str] = {}  # noqa: RUF012


class Checkpoints:
    def __init__(self, services: Services, artifacts: Artifacts) -> None:
        self._services = services
        self._artifacts = artifacts
        self._loaded: dict[str, Checkpoint] = {}

    def replay(self, session: Session, endpoint: Endpoint, history: Request) -> Replayed:
        if not (place := self._find(history)):
            return Replayed(history)
        checkpoint, store = place.checkpoint, self._services.store.checkpoints
        if session.first_time("uses", checkpoint.id):
            # A fork keeps its checkpoint when the session that made it is forgotten.
            store.add(session.id, checkpoint.id, checkpoint.model_dump())
        strict = families.refuses_stale_thinking(endpoint.model)
        owner = Owner.of(endpoint)
        is_usable = checkpoint.window and self._services.settings.current.compaction.enabled
        if (
            is_usable
            and checkpoint.owner == owner
            and not store.is_retired(session.id, checkpoint.id)
        ):
            headers = (
                {} if checkpoint.is_opaque else wire.anthropic_beta(endpoint.headers, history.body)
            )
            return Replayed(
                replay.natively(place, history, strict=strict), place, checkpoint.id, headers
            )
        # A login can resolve to another address, so the address alone earns no warning.
        if (
            checkpoint.is_opaque
            and checkpoint.owner[:3] != owner[:3]
            and session.first_time(checkpoint.id, owner[:3])
        ):
            self._services.host.warn(
                f"Only {checkpoint.owner.model} can read this session's compaction checkpoint."
                f" {endpoint.model} continues from its readable digest."
            )
        return Replayed(replay.readably(place, history, strict=strict), place)

    def add(self, session_id: str, checkpoint: Checkpoint, model: str, usage: Usage) -> None:
        data = checkpoint.model_dump()
        self._services.store.checkpoints.add(session_id, checkpoint.id, data)
        entry = Entry(type="checkpoint", id=checkpoint.id, model=model, usage=usage, data=data)
        self._services.host.entry_added(EntryAddedParams(session_id=session_id, entry=entry))
        self._services.announce(session_id)

    def restore(self, session_id: str, entries: Iterable[Entry]) -> int:
        restored = 0
        for entry in entries:
            with suppress(ValidationError):
                checkpoint = Checkpoint.model_validate(entry.data)
                self._services.store.checkpoints.add(session_id, checkpoint.id, entry.data)
                restored += 1
        return restored

    def retire(self, session_id: str, checkpoint_id: str, why: str) -> None:
        self._services.store.checkpoints.retire(session_id, checkpoint_id)
        self._services.host.warn(
            f"The provider refused a compaction checkpoint ({why}). Its summary is sent instead."
        )
        self._artifacts.event(session_id, "retired", checkpointId=checkpoint_id, reason=why)

    def reinstate(self, session_id: str, checkpoint_id: str) -> None:
        self._services.store.checkpoints.restore(session_id, checkpoint_id)
        self._artifacts.event(session_id, "restored", checkpointId=checkpoint_id)

    def _find(self, history: Request) -> Place | None:
        store = self._services.store
        ids = store.checkpoints.ids(store.sessions.scope(None))
        self._loaded = {
            found: self._loaded.get(found)
            or Checkpoint.model_validate(store.checkpoints.get(found))
            for found in ids
        }
        places = (locate(checkpoint, history) for checkpoint in self._loaded.values())
        return next(filter(None, places), None) if history.messages else None
