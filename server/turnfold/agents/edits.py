"""What `turnfold setup` changes in an agent's settings, and the record by which it is undone."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from turnfold.agents import documents
from turnfold.agents.documents import CannotConnect, Document, Key
from turnfold.service.plan import Forwarding
from turnfold_core.settings import tree


@dataclass(frozen=True)
class SettingEdit:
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
class SetupRecord:
    """Kept beside the agent's settings, so that it outlives turnfold's own folders."""

    edits: list[SettingEdit]
    forwardings: dict[str, Forwarding]
    port: int
    service: str
    locations: dict[str, str]
    waives_policy: bool = False
    """The user has accepted that their organisation's policy lapses behind the proxy."""
    python: str = sys.executable

    @staticmethod
    def path(folder: Path) -> Path:
        return folder / "turnfold-setup.json"

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None if there is none, or if it was copied from a folder that it still describes."""
        if (text := documents.read_text(cls.path(folder))) is None:
            return None
        try:
            fields = json.loads(text)
            edits = [
                SettingEdit(**{**edit, "key": tuple(edit["key"])}) for edit in fields.pop("edits")
            ]
            named = fields.pop("forwardings", None) or {"": fields.pop("route")}
            record = cls(edits, {name: Forwarding(**one) for name, one in named.items()}, **fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise CannotConnect(
                f"{cls.path(folder)} cannot be understood; delete it, and check the base URL in"
                " the settings beside it"
            ) from None
        is_own = any(Path(edit.file).parent.resolve() == folder.resolve() for edit in edits)
        return record if is_own else None

    def dump(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def undo(self, path: Path, document: Document) -> None:
        for edit in reversed(self.edits):
            if edit.file == str(path):
                edit.undo(document)


# Takes a settings file and its content, and changes that to what it would be had setup never run.
Undo = Callable[[Path, Document], None]


def take_out(document: Document, key: Key, item: Any = None) -> None:
    """Drops a key, or one item of its list, with whatever that leaves empty."""
    value = tree.get(document, key) if item is None else item
    SettingEdit("", key, value, "", appends=item is not None, created=len(key)).undo(document)


def take_out_hooks(document: Document, module: str) -> None:
    """Drops every hook that runs that module of ours, with whichever Python."""
    for event, hooks in list(tree.leaves({"hooks": document.get("hooks")})):
        for hook in list(hooks) if isinstance(hooks, list) else ():
            if module in str(hook):
                take_out(document, event, hook)


def put_back(document: Document, key: Key, value: Any) -> None:
    """Gives a key its old value. None means that it had none."""
    if value is None:
        take_out(document, key)
    else:
        tree.put(document, key, value)


def unknown_upstream(path: Path, key: Key) -> CannotConnect:
    return CannotConnect(
        f"{'.'.join(key)} in {path} is the address of a turnfold proxy elsewhere, and nothing says"
        " what it replaced; give it its old value, or take it out if it had none"
    )
