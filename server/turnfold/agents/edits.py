"""What `turnfold setup` changes in an agent's settings, and the record by which it is undone."""

import json
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from turnfold.agents import documents
from turnfold.agents.documents import CannotConnect, Document, Key
from turnfold.service.plan import Forwarding
from turnfold_core.settings import tree


@dataclass(frozen=True)
class Edit:
    file: str
    key: Key
    value: Any
    purpose: str
    """For the user to read before agreeing."""
    appends: bool = False
    """The key holds a list, and `value` joins it."""
    is_needed: bool = True
    """False for what the user may well take out again."""
    before: Any = None
    created: int = 0
    """How many of the key's last names did not exist before."""

    def applied_to(self, document: Document) -> Self:
        """Changes `document`, and returns the edit with what it takes to undo that."""
        above = (self.key[:length] for length in range(1, len(self.key) + 1))
        created = sum(not tree.has(document, key) for key in above)
        before = tree.get(document, self.key)
        if self.appends and isinstance(before, list):
            before.append(self.value)
            return self
        tree.put(document, self.key, [self.value] if self.appends else self.value)
        return replace(self, before=before, created=created)

    def is_in(self, document: Document) -> bool:
        found = tree.get(document, self.key)
        if self.appends:
            return isinstance(found, list) and self.value in found
        return bool(found == self.value)

    def undo(self, document: Document) -> None:
        """A value that the user has changed since stays as it is."""
        if not self.is_in(document):
            return
        if self.appends:
            tree.get(document, self.key).remove(self.value)
        elif self.created:
            tree.drop(document, self.key)
        else:
            tree.put(document, self.key, self.before)
        for dropped in range(self.created):
            key = self.key[: len(self.key) - dropped]
            if tree.get(document, key) in ([], {}):
                tree.drop(document, key)


@dataclass(frozen=True)
class Record:
    """Kept beside the agent's settings, so that it outlives turnfold's own folders."""

    edits: list[Edit]
    route: Forwarding | None = None
    """None if version 0.1 wrote the record. The user then starts `turnfold proxy` by hand."""
    port: int = 0
    service: str = ""
    locations: dict[str, str] = field(default_factory=dict)
    python: str = sys.executable

    @staticmethod
    def path(folder: Path) -> Path:
        return folder / "turnfold-setup.json"

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if (text := documents.read_text(cls.path(folder))) is None:
            return None
        try:
            fields = json.loads(text)
            if "edits" not in fields:
                return cls([_first_release_edit(folder, **fields)])
            edits = [Edit(**{**edit, "key": tuple(edit["key"])}) for edit in fields["edits"]]
            return cls(**{**fields, "edits": edits, "route": Forwarding(**fields["route"])})
        except (ValueError, TypeError, KeyError):
            raise CannotConnect(
                f"{cls.path(folder)} is damaged; delete it and check the settings beside it"
            ) from None

    def dump(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def undo(self, path: Path, document: Document) -> None:
        for edit in reversed(self.edits):
            if edit.file == str(path):
                edit.undo(document)


def _first_release_edit(folder: Path, key: list[str], before: str | None, after: str) -> Edit:
    config, is_new = str(folder / "config.toml"), before is None
    return Edit(config, tuple(key), after, "", before=before, created=is_new)


def without_setup(folder: Path, path: Path) -> Document:
    """A settings file of the agent in `folder`, as it would be had setup never run."""
    document = documents.read(path)
    if record := Record.read(folder):
        record.undo(path, document)
    return document
