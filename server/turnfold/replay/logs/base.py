"""What the readers share: going through entries, and finding the active branch of a tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turnfold.replay.entries import Entries, Entry
from turnfold.replay.recording import Recording
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.protocol import UserError


class Reader(ABC):
    kind: str

    def __init__(self) -> None:
        self.recording = Recording(self.kind)

    @staticmethod
    @abstractmethod
    def recognises(entry: Json) -> bool: ...

    @abstractmethod
    def active(self, entries: list[Entry]) -> list[Entry]:
        """The entries that led to the conversation as it was left, in order."""

    @abstractmethod
    def take(self, entry: Json) -> None: ...

    def read(self, entries: Entries) -> Recording:
        self.recording.damage = entries.damage
        for entry in self.active(entries.whole):
            with self.blaming(entry):
                self.take(entry.value)
        if not self.recording.calls:
            raise UserError(f"this {self.kind} holds no call to a model")
        return self.recording

    @contextmanager
    def blaming(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise UserError(str(error)) from None
        except (*WRONG_SHAPE, OverflowError, RecursionError) as error:
            why = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise UserError(f"line {entry.line} is not valid in a {self.kind}: {why}") from None

    def branch(
        self, entries: list[Entry], id_field: str, parent_of: Callable[[Json], object]
    ) -> list[Entry]:
        """From a root to the last entry. A parent that is lost is the entry before its child."""
        nodes: dict[str, Entry] = {}
        for entry in entries:
            nodes.setdefault(str(entry.value[id_field]), entry)
        places = {name: at for at, name in enumerate(nodes)}
        in_order, path, at = list(nodes.values()), [], len(nodes) - 1
        while at >= 0:
            path.append(in_order[at])
            parent = parent_of(in_order[at].value)
            # Parents come first, so that even a damaged log has no cycle.
            at = min(places.get(str(parent), at), at - 1) if parent else -1
        return path[::-1]

    def note_abandoned(self, count: int) -> None:
        if count:
            entries = "1 entry" if count == 1 else f"{count} entries"
            self.recording.note(f"Left out: {entries} on abandoned branches.")
