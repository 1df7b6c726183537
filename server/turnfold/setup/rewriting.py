"""Turns edits into new text for an agent's settings files, and takes them out again."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

import tomlkit

from turnfold.agents import documents
from turnfold.agents.documents import BOM, CannotConnect, Document
from turnfold.agents.edits import Edit, Record
from turnfold.service.control import Service
from turnfold.setup.change import Change
from turnfold_core.settings import jsonc


@dataclass(frozen=True)
class Rewriter:
    """For the agent whose settings are in `folder`."""

    folder: Path
    service: Service

    def changes(self, wanted: Record | None) -> list[Change]:
        """From what is recorded now to `wanted`. With None, to how things were before any setup."""
        recorded = Record.read(self.folder)
        edits = wanted.edits if wanted else []
        changes, applied = list[Change](), list[Edit]()
        for name in dict.fromkeys(e.file for e in [*(recorded.edits if recorded else []), *edits]):
            path, own = Path(name), [edit for edit in edits if edit.file == name]
            text = documents.read_text(path)
            original = self._original(path, text, recorded)
            document = documents.parse(path, original)
            applied += [edit.applied_to(document) for edit in own]
            new = _edited(path, original, partial(_apply, own))
            if new != text:
                changes += self._backups(path, text, new if own else None, original)
                changes.append(Change(path, new, _summary(own)))
        record = Record.path(self.folder)
        if not wanted:
            return [*changes, Change(record, None, "delete the record")] if recorded else []
        if (wanted := replace(wanted, edits=applied)) != recorded:
            changes.insert(0, Change(record, wanted.dump(), "record how to undo this"))
        return changes

    def moving_to(self, port: int) -> list[Change]:
        record = Record.read(self.folder)
        if not record or not record.route or record.port == port:
            return []
        old, new = record.route.address(record.port), record.route.address(port)
        edits = [
            replace(edit, value=json.loads(json.dumps(edit.value).replace(old, new)))
            for edit in record.edits
            if edit.is_in(documents.read(Path(edit.file)))  # what the user has changed stays
        ]
        return self.changes(replace(record, edits=edits, port=port))

    def _original(self, path: Path, text: str | None, recorded: Record | None) -> str | None:
        """The very bytes if the file is as setup left it. Otherwise later changes are kept."""
        if not recorded:
            return text
        if (backup := documents.read_text(self._backup(path, text))) is not None:
            original: str | None = json.loads(backup)
            return original
        return _edited(path, text, partial(recorded.undo, path))

    def _backups(
        self, path: Path, old: str | None, new: str | None, original: str | None
    ) -> Iterator[Change]:
        if self._backup(path, old).exists():
            yield Change(self._backup(path, old), None)
        if new:
            yield Change(self._backup(path, new), json.dumps(original))

    def _backup(self, path: Path, text: str | None) -> Path:
        """Settings may hold keys, so a copy is kept in our private folder and not beside them."""
        return self.service.backups / sha256(f"{path}\0{text}".encode()).hexdigest()


def _apply(edits: list[Edit], document: Document) -> None:
    for edit in edits:
        edit.applied_to(document)


def _summary(edits: list[Edit]) -> str:
    lines = (f"{'.'.join(edit.key)}, to {edit.purpose}" for edit in edits)
    return "\n    ".join(["set", *lines]) if edits else "undo the setup"


def _edited(path: Path, text: str | None, change: Callable[[Document], None]) -> str | None:
    """The file keeps its comments and its layout."""
    change(document := documents.parse(path, text))
    if document == documents.parse(path, text):
        return text
    text = text or ""
    if documents.is_toml(path):
        change(styled := tomlkit.parse(text.removeprefix(BOM)))
        new = styled.as_string()
    else:
        new = jsonc.edited(text.removeprefix(BOM), document)
    if "\r\n" in text:
        new = new.replace("\r\n", "\n").replace("\n", "\r\n")
    if documents.parse(path, new) != document:
        raise CannotConnect(f"{path} cannot be edited without changing what else it says")
    return BOM + new if text.startswith(BOM) else new
