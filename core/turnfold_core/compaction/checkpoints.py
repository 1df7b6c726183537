"""Decides in which shape a checkpoint goes out: as the provider's window, or as its summary."""

from collections.abc import Iterable
from typing import NamedTuple

from turnfold_core.compaction import replay
from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoint import Checkpoint, Owner, Use
from turnfold_core.compaction.checkpoint_index import CheckpointIndex
from turnfold_core.compaction.locate import CheckpointPlace
from turnfold_core.formats import anthropic_compaction
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.formats.request import Request
from turnfold_core.handoff.requests import Received
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.protocol import Entry, EntryAddedParams, Usage
from turnfold_core.view.apply import without_reasoning


class Replayed(NamedTuple):
    request: Request
    place: CheckpointPlace | None = None
    native_id: str | None = None  # set when the provider's own window is in the request
    headers: dict[str, str] = {}  # noqa: RUF012


class Checkpoints:
    def __init__(self, services: Services, artifacts: Artifacts) -> None:
        self._services = services
        self._artifacts = artifacts
        self._index = CheckpointIndex(services.store)
        # By session and id. Holds also where the store was too busy to take the retirement.
        self._retired: dict[tuple[str, str], tuple[Checkpoint, Use]] = {}

    def replay(self, received: Received) -> Replayed:
        session, endpoint, history = received.session, received.endpoint, received.history
        place = self._index.find(session, history)
        if not received.is_side:
            self._index.begin(session)
        if not place or (received.is_side and place.is_quotation):
            return Replayed(history)
        replayed, use = self._replayed(session, endpoint, place)
        if not received.is_side:
            self._index.record(session.id, place.checkpoint, use)
            self._warn_if_unreadable(session, place.checkpoint, Owner.of(endpoint))
        return replayed

    def preview(
        self, session: Session, endpoint: Endpoint, history: Request, under: int | None = None
    ) -> Replayed:
        """As `replay`, for a request that will not be sent. See the index for `under`."""
        latest = self._index.find(session, history)
        place = self._index.find(session, history, under)
        replayed = self._replayed(session, endpoint, place)[0] if place else Replayed(history)
        is_superseded = latest and not (place and place.checkpoint.id == latest.checkpoint.id)
        if not is_superseded or not endpoint.profile.refuses_stale_thinking:
            return replayed
        # Some of the thinking was written behind the checkpoint that is passed over.
        bare = without_reasoning(history.api, replayed.request.messages)
        return replayed._replace(request=replayed.request.with_messages(bare))

    def add(self, session_id: str, checkpoint: Checkpoint, model: str, usage: Usage) -> None:
        self._index.add(session_id, checkpoint)
        data = checkpoint.model_dump()
        entry = Entry(type="checkpoint", id=checkpoint.id, model=model, usage=usage, data=data)
        self._services.callbacks.entry_added(EntryAddedParams(session_id=session_id, entry=entry))
        self._services.announce(session_id)

    def restore(self, session_id: str, entries: Iterable[Entry]) -> int:
        checkpoints = [found for entry in entries if (found := _checkpoint_in(entry))]
        for checkpoint in checkpoints:
            if not self._index.has(session_id, checkpoint):
                checkpoint.use.first_length = 0  # what follows the kept messages came later
                self._index.add(session_id, checkpoint)
        return len(checkpoints)

    def retire(self, received: Received, why: str) -> None:
        """Stops sending the window that the request is replayed with."""
        session, endpoint, history = received.session, received.endpoint, received.history
        if not (place := self._index.find(session, history)):
            return
        checkpoint = place.checkpoint
        self._retired[session.id, checkpoint.id] = checkpoint, checkpoint.use
        self._services.store.checkpoints.retire(session.id, checkpoint.id)
        if session.first_time("retired", checkpoint.id):
            self._services.callbacks.warn(
                f"The provider refused a request with a compaction checkpoint ({why}),"
                " so the checkpoint's summary is tried instead."
            )
        self._artifacts.event(
            session.id, "retired", endpoint.headers, checkpointId=checkpoint.id, reason=why
        )

    def reinstate(self, session: Session, checkpoint_id: str) -> None:
        """Nothing was answered meanwhile, so the thinking that was valid is valid again."""
        if retired := self._retired.pop((session.id, checkpoint_id), None):
            self._index.record(session.id, *retired)
        self._services.store.checkpoints.reinstate(session.id, checkpoint_id)
        self._artifacts.event(session.id, "restored", {}, checkpointId=checkpoint_id)

    def _replayed(
        self, session: Session, endpoint: Endpoint, place: CheckpointPlace
    ) -> tuple[Replayed, Use]:
        checkpoint = place.checkpoint
        is_native = (
            self._services.settings.current.compaction.enabled
            and checkpoint.owner == Owner.of(endpoint)
            and (session.id, checkpoint.id) not in self._retired
            and not self._services.store.checkpoints.is_retired(session.id, checkpoint.id)
            and replay.fits_natively(place)
        )
        layout = replay.natively(place) if is_native else replay.readably(place)
        use = replay.use_after(layout, place)
        stale = use.stale if endpoint.profile.refuses_stale_thinking else 0
        request = replay.assemble(layout, place, stale)
        if not is_native:
            return Replayed(request, place), use
        beta = anthropic_compaction.beta_header
        headers = {} if checkpoint.is_opaque else beta(endpoint.headers, request.body)
        return Replayed(request, place, checkpoint.id, headers), use

    def _warn_if_unreadable(self, session: Session, checkpoint: Checkpoint, reader: Owner) -> None:
        # A login can resolve to another address, so the address alone earns no warning.
        maker, reader = checkpoint.owner._replace(address=""), reader._replace(address="")
        if checkpoint.is_opaque and maker != reader and session.first_time(checkpoint.id, reader):
            self._services.callbacks.warn(
                f"Only {_name(maker)} can read this session's compaction checkpoint."
                f" {_name(reader)} has only its readable summary."
            )


def _name(owner: Owner) -> str:
    return f"{owner.provider}/{owner.model}".removeprefix("/")


def _checkpoint_in(entry: Entry) -> Checkpoint | None:
    """None for a damaged one, which would otherwise fail every request that it fits."""
    try:
        checkpoint = Checkpoint.model_validate(entry.data)
        _ = checkpoint.window_messages, checkpoint.state_messages
        return checkpoint if 0 < checkpoint.label.length <= len(checkpoint.history_keys) else None
    except (*WRONG_SHAPE, Unreadable):
        return None
