"""What the readers share: going through entries, and finding the active branch of a tree."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from turnfold.replay.entries import Entry
from turnfold.replay.recording import Recording
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import WRONG_SHAPE, Unreadable
from turnfold_core.protocol import UserError
from turnfold_core.runtime.masking import mask

_MOST_TOKENS = 10**9
_TITLE_LENGTH = 68
_TITLE_SOURCE = 2000  # characters that are looked at, since a prompt can be a whole file
# One whole element, such as <system-reminder>, unless it is a slash command that the user typed.
_HOSTS_NOTICE = re.compile(r"\s*<(?!command-)([\w-]+)>.*</\1>\s*", re.DOTALL)
_MARKUP = re.compile(r"<command-message>[^<]*|</?[a-z][\w-]*>")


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
    def conversations(cls, entries: list[Entry]) -> list[list[Entry]]:
        """The entries of each conversation that a file holds."""
        return [entries]

    def active(self, entries: list[Entry]) -> list[Entry]:
        """The entries to take, in order."""
        return entries

    @abstractmethod
    def take(self, entry: Json) -> None: ...

    def read(self, entries: list[Entry]) -> Recording:
        for entry in self.active(entries):
            with self.blaming(entry):
                self.take(entry.value)
        self.recording.drop_unbilled()
        return self.recording

    @contextmanager
    def blaming(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise UserError(str(error)) from None
        except (*WRONG_SHAPE, OverflowError, RecursionError) as error:
            why = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise UserError(f"line {entry.line} is not valid for {self.agent}: {why}") from None


def active_branch(
    entries: list[Entry], id_field: str, parent_of: Callable[[Json], object]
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


def counts(usage: Json | None, *names: str) -> list[int]:
    """Token counts from a log, in which any of them may be missing or null."""
    return [min(max(0, int((usage or {}).get(name) or 0)), _MOST_TOKENS) for name in names]


def title_of(blocks: Iterable[Json]) -> str:
    """The first words of a prompt, without what the host put around them."""
    texts = (block["text"] for block in blocks if "text" in block)
    text = next((text for text in texts if not _HOSTS_NOTICE.fullmatch(text)), "")
    words = " ".join(_MARKUP.sub(" ", mask(text[:_TITLE_SOURCE])).split())
    return words if len(words) <= _TITLE_LENGTH else f"{words[: _TITLE_LENGTH - 3].rstrip()}..."
