"""Turns edits into new text for an agent's settings files, and takes them out again."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

import tomlkit

from turnfold.agents import documents
from turnfold.agents.documents import BOM, CannotConnect, Document
from turnfold.agents.edits import SettingEdit, SetupRecord, Undo
from turnfold.service.control import Service
from turnfold.setup.change import Change
from turnfold_core.settings import jsonc


@dataclass(frozen=True)
class Rewriter:
    """For the agent whose settings are in `folder`."""

    folder: Path
    service: Service
    undo: Undo

    def changes(self, wanted: SetupRecord | None, files: Iterable[Path] = ()) -> list[Change]:
        """From how things are now to `wanted`. With None, to how they were before any setup.

        `files` are looked at too, in case they were copied from another machine.
        """
        recorded = SetupRecord.read(self.folder)
        edits = wanted.edits if wanted else []
        named = (Path(edit.file) for edit in [*(recorded.edits if recorded else []), *edits])
        changes, applied = list[Change](), list[SettingEdit]()
        for path in dict.fromkeys([*named, *files]):
            own = [edit for edit in edits if edit.file == str(path)]
            text = documents.read_text(path)
            original = self._original(path, text)
            document = documents.parse(path, original)
            applied += [edit.applied_to(document) for edit in own]
            new = _edited(path, original, partial(_apply, own))
            if new != text:
                changes += self._backups(path, text, new if own else None, original)
                changes.append(Change(path, new, _summary(own)))
        record = SetupRecord.path(self.folder)
        if not wanted:
            return changes + [Change(record, None, "delete the record")] * record.exists()
        if (wanted := replace(wanted, edits=applied)) != recorded:
            changes.insert(0, Change(record, wanted.dump(), "record how to undo this"))
        return changes

    def _original(self, path: Path, text: str | None) -> str | None:
        """The very bytes if the file is as setup left it. Otherwise later changes are kept."""
        if (backup := documents.read_text(self._backup(path, text))) is not None:
            original: str | None = json.loads(backup)
            return original
        return _edited(path, text, partial(self.undo, path))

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


def amending(
    folder: Path, service: Service, *, port: int = 0, adding: Sequence[SettingEdit] = ()
) -> list[Change]:
    """Moves a setup to another port, or adds to it. What the user has changed since stays."""
    record = SetupRecord.read(folder)
    if not record or ((port := port or record.port) == record.port and not adding):
        return []

    def moved(edit: SettingEdit) -> SettingEdit:
        value = json.dumps(edit.value)
        for one in record.forwardings.values():
            value = value.replace(one.address(record.port), one.address(port))
        return replace(edit, value=json.loads(value))

    kept = [moved(edit) for edit in record.edits if edit.is_in(documents.read(Path(edit.file)))]
    wanted = replace(record, edits=[*kept, *adding], port=port)
    return Rewriter(folder, service, record.undo).changes(wanted)


def _apply(edits: list[SettingEdit], document: Document) -> None:
    for edit in edits:
        edit.applied_to(document)


def _summary(edits: list[SettingEdit]) -> str:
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
