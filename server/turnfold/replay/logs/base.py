"""What the readers share: going through entries, and finding the active branch of a tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turnfold.replay.entries import LogEntry
from turnfold.replay.recording import Recording
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.protocol import UserError
from turnfold_core.view.places import first_words

_MOST_TOKENS = 10**9


class Reader(ABC):
    """Reads one conversation. `path` is the file that it came from."""

    agent: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recording = Recording(self.agent)

    @staticmethod
    @abstractmethod
    def recognises(entry: Json) -> bool: ...

    @classmethod
    def is_incomplete(cls, entry: Json) -> bool:
        """Whether an entry lacks what says where it belongs, and so will be passed over."""
        return False

    @classmethod
    def conversations(cls, entries: list[LogEntry]) -> list[list[LogEntry]]:
        """The entries of each conversation that a file holds."""
        return [entries]

    def active(self, entries: list[LogEntry]) -> list[LogEntry]:
        """The entries to take, in order."""
        return entries

    @abstractmethod
    def take(self, entry: Json) -> None: ...

    def read(self, entries: list[LogEntry]) -> Recording:
        for entry in self.active(entries):
            with self.blaming(entry):
                self.take(entry.value)
        recording = self.recording
        recording.drop_unbilled()
        if recording.calls and not recording.title:
            first = recording.calls[0]
            with suppress(*WRONG_SHAPE, Unreadable):  # playing it will say what is wrong
                opening = [*map(first.target.api.read, first.history[: first.length])]
                recording.title = first_words(opening)
        return recording

    @contextmanager
    def blaming(self, entry: LogEntry) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise UserError(str(error)) from None
        except (*WRONG_SHAPE, OverflowError, RecursionError) as error:
            why = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise UserError(f"line {entry.line} is not valid for {self.agent}: {why}") from None


def active_branch(
    entries: list[LogEntry], id_field: str, parent_of: Callable[[Json], object]
) -> list[LogEntry]:
    """From a root to the last entry. A parent that is lost is the entry before its child."""
    nodes: dict[str, LogEntry] = {}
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


def counts(usage: Json | None, *names: str) -> list[int]:
    """Token counts from a log, in which any of them may be missing or null."""
    return [min(max(0, int((usage or {}).get(name) or 0)), _MOST_TOKENS) for name in names]
