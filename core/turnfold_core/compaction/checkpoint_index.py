"""The project's checkpoints, and the search for the one that a history continues from.

A request is compared with their labels, so only a checkpoint that is likely to fit is ever read.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakSet

from turnfold_core.compaction import locate, wrapping
from turnfold_core.compaction.checkpoint import Checkpoint, Label, Use
from turnfold_core.compaction.locate import CheckpointPlace
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Message
from turnfold_core.formats.request import Request
from turnfold_core.handoff.session import Session
from turnfold_core.store import Store

_LOADED = 32
_CANDIDATES = 8  # the newest of those that share a phrase


class CheckpointIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._begun: WeakSet[Session] = WeakSet()
        self._version: object = None
        self._labels: dict[str | None, list[Label]] = {}  # by session; the project's under None
        self._loaded: dict[tuple[str, str], Checkpoint] = {}
        # By session and id: those that wait for a busy store, and must be found meanwhile.
        self._unwritten: dict[tuple[str, str], Checkpoint] = {}

    def find(
        self, session: Session, history: Request, under: int | None = None
    ) -> CheckpointPlace | None:
        """`under` passes over checkpoints that cover that many of the host's messages, or more."""
        if (version := self._store.checkpoints.version()) != self._version:
            self._version, self._labels = version, {}
        if not version and not self._unwritten:
            return None
        session_id, keys = session.id, b"".join(history.keys)
        places: list[CheckpointPlace] = []
        # The session's own come first. Another's is wanted only if it explains the history better.
        for scope in (session_id, None):
            labels, is_own = self._listed(scope), scope is not None
            for place in self._by_keys(session, labels, history, keys, is_own=is_own):
                if under is None or place.start < under:
                    return place
            places += self._by_summary(session_id, labels, history, is_own=is_own)
            if any(place.is_intact for place in places):
                break
        return max(places, key=locate.likelihood, default=None)

    def begin(self, session: Session) -> None:
        """Notes that the session has sent a turn request."""
        self._begun.add(session)

    def add(self, session_id: str, checkpoint: Checkpoint) -> None:
        self._store.checkpoints.put(session_id, checkpoint.id, checkpoint.model_dump())
        if not self.has(session_id, checkpoint):
            self._unwritten[session_id, checkpoint.id] = checkpoint
            self._labels = {}

    def has(self, session_id: str, checkpoint: Checkpoint) -> bool:
        return checkpoint.id in self._store.checkpoints.ids(self._store.sessions.scope(session_id))

    def record(self, session_id: str, checkpoint: Checkpoint, use: Use) -> None:
        """A fork gets its own copy here, which stays when the first session is forgotten."""
        if use != checkpoint.use or checkpoint.label not in self._listed(session_id):
            checkpoint.use = use
            self.add(session_id, checkpoint)

    def _by_keys(
        self, session: Session, labels: Sequence[Label], history: Request, keys: bytes, is_own: bool
    ) -> Iterator[CheckpointPlace]:
        fitting = [label for label in labels if label.opens(keys)]
        # A fork inherits a checkpoint. The session that it was forked from never asked for one.
        if not fitting or (not is_own and self._has_begun(session)):
            return
        for checkpoint in self._read(session.id, fitting):
            if place := locate.by_keys(checkpoint, history, keys):
                yield place

    def _by_summary(
        self, session_id: str, labels: Sequence[Label], history: Request, is_own: bool
    ) -> Iterator[CheckpointPlace]:
        for at, message in locate.summary_candidates(history) if labels else ():
            phrase_hashes = _phrase_hashes(message)
            fitting = islice(
                (label for label in labels if label.phrase_hash in phrase_hashes), _CANDIDATES
            )
            for checkpoint in self._read(session_id, list(fitting)):
                if place := locate.by_summary(checkpoint, history, at, message, is_own=is_own):
                    yield place

    def _has_begun(self, session: Session) -> bool:
        return session in self._begun or bool(self._store.sessions.figures(session.id).model)

    def _listed(self, session_id: str | None) -> list[Label]:
        if session_id not in self._labels:
            ids = self._store.checkpoints.ids(self._store.sessions.scope(session_id))
            self._unwritten = {
                k: one for k, one in self._unwritten.items() if not self.has(k[0], one)
            }
            waiting = [
                one for owner, one in reversed(self._unwritten) if session_id in (owner, None)
            ]
            self._labels[session_id] = [Label.parse(one) for one in (*waiting, *ids)]
        return self._labels[session_id]

    def _read(self, session_id: str, labels: Sequence[Label]) -> Iterator[Checkpoint]:
        for label in labels:
            checkpoint = self._loaded.pop((session_id, label.id), None)
            checkpoint = checkpoint or self._unwritten.get((session_id, label.id))
            if not checkpoint and (data := self._store.checkpoints.get(session_id, label.id)):
                checkpoint = Checkpoint.model_validate(data)
            if checkpoint:
                self._loaded[session_id, label.id] = checkpoint
                if len(self._loaded) > _LOADED:
                    del self._loaded[next(iter(self._loaded))]
                yield checkpoint


@memoized
def _phrase_hashes(message: Message) -> set[str]:
    return wrapping.phrase_hashes(message.text)
