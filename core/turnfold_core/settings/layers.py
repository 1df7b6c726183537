"""The effective settings: defaults, files and options merged key by key, and kept current."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turnfold_core import paths
from turnfold_core.contract import InitializationOptions, Scope, SettingsFiles, UserError
from turnfold_core.jsontext import Json
from turnfold_core.settings import files, tree, trust
from turnfold_core.settings.presets import PRESETS
from turnfold_core.settings.schema import Settings
from turnfold_core.settings.tree import Key

DEFAULT = "default"
OPTIONS = "initializationOptions"
_SECTIONS = ("compress", "compaction", "reasoningZip", "providers")
_ARTIFACT_ROOT = ("compaction", "artifactRoot")


@dataclass
class _File:
    path: Path
    scope: Scope
    sections: tuple[str, ...] = _SECTIONS
    holds: str | None = None  # the section whose keys stand at the file's top level
    content: Json = field(default_factory=dict)

    def load(self) -> None:
        """Raises for a broken file, which leaves its last good content in force."""
        content = files.read(self.path)
        content = {self.holds: content} if self.holds else content
        self.content = {name: content[name] for name in self.sections if name in content}


class LayeredSettings:
    def __init__(
        self,
        root: Path | None,
        options: InitializationOptions,
        warn: Callable[[str], None],
        defaults: Json | None = None,
    ) -> None:
        self.paths: dict[Scope, Path] = {"global": paths.global_settings()}
        if root:
            self.paths["project"] = paths.project_settings(root)
        self.problems: list[str] = []
        self.origins: dict[Key, str] = {}
        self._root = root
        self._warn = warn
        self._ephemeral = options.ephemeral
        self._defaults = tree.merged({"providers": PRESETS}, defaults or {})
        self._options = deepcopy(options.settings or {})
        self._approvals = self.paths["global"].with_name("approved-models.json")
        self._files = self._files_in_order(options.settings_files or SettingsFiles())
        self._stamps: list[files.Stamp] = []
        self.current = Settings()
        self.refresh()

    def _files_in_order(self, hosts: SettingsFiles) -> list[_File]:
        def theirs(name: str | None, scope: Scope, holds: str | None = None) -> list[_File]:
            # A host's own `compaction` and `providers` sections mean something else.
            sections = (holds,) if holds else ("compress", "reasoningZip")
            return [_File(Path(name).expanduser(), scope, sections, holds)] if name else []

        return [
            *theirs(hosts.global_, "global"),
            *theirs(hosts.compaction, "global", "compaction"),
            _File(self.paths["global"], "global"),
            *theirs(hosts.project, "project"),
            *([_File(self.paths["project"], "project")] if self._root else []),
        ]

    def refresh(self) -> bool:
        """Reads the files again if one has changed, and says whether one had."""
        stamps = [files.stamp(file.path) for file in self._files] + [files.stamp(self._approvals)]
        if stamps == self._stamps:
            return False
        self._stamps = stamps
        self._merge()
        return True

    def scope_for(self, key: Key) -> Scope:
        """The project's file where it exists, or where only it could override the host's."""
        exists = "project" in self.paths and files.stamp(self.paths["project"])
        return "project" if exists else self.nearest_with(key)

    def nearest_with(self, key: Key) -> Scope:
        found = any(file.scope == "project" and tree.has(file.content, key) for file in self._files)
        return "project" if found and self._root else "global"

    def set(self, key: Key, value: Any, scope: Scope) -> None:
        change: Json = {}
        tree.put(change, key, value)
        if problems := _remove_malformed(deepcopy(change), self._merged):
            raise UserError(problems[0])
        if self._ephemeral:
            tree.put(self._options, key, value)
            return self._merge()
        if scope == "project" and key in trust.MODEL_KEYS and value:
            files.update(self._approvals, lambda all: tree.put(all, (str(self._root), value), True))
        return self._write(key, scope, lambda content: tree.put(content, key, value))

    def unset(self, key: Key, scope: Scope) -> None:
        self._write(key, scope, lambda content: tree.drop(content, key))

    def _write(self, key: Key, scope: Scope, change: Callable[[Json], None]) -> None:
        if scope not in self.paths:
            raise UserError("there is no project to write settings for")
        path = self.paths[scope]
        if scope == "project" and not path.resolve().is_relative_to(path.parents[1]):
            raise UserError(f"{path} is a link out of the project, so it is not written")
        files.update(path, change)
        tree.drop(self._options, key)
        self._stamps = []
        self.refresh()

    def _merge(self) -> None:
        self._merged = self._defaults
        self.origins = {}
        problems: list[str] = []
        for file in self._files:
            try:
                file.load()
            except UserError as error:
                problems.append(str(error))
            problems += self._add(file.content, str(file.path), file.path.parent, file.scope)
        problems += self._add(self._options, OPTIONS, self.paths["global"].parent, "global")
        self.current = Settings.model_validate(self._merged, by_name=False)
        if new := [problem for problem in problems if problem not in self.problems]:
            self._warn("Settings: " + "; ".join(new))
        self.problems = problems

    def _add(self, content: Json, origin: str, folder: Path, scope: Scope) -> list[str]:
        layer = deepcopy(content)
        problems = (
            trust.restrict(layer, self._merged, self._approved()) if scope == "project" else []
        )
        problems += _remove_malformed(layer, self._merged)
        if artifacts := tree.get(layer, _ARTIFACT_ROOT):
            tree.put(layer, _ARTIFACT_ROOT, str(folder / Path(artifacts).expanduser()))
        self._merged = tree.merged(self._merged, layer)
        self.origins |= {key: origin for key, _ in tree.leaves(layer)}
        return [f"{origin}: {problem}" for problem in problems]

    def _approved(self) -> Json:
        try:
            approved: Json = files.read(self._approvals).get(str(self._root), {})
        except UserError:
            return {}
        return approved


def _remove_malformed(layer: Json, below: Json) -> list[str]:
    """Values are never quoted, since one may be a key."""
    problems: list[str] = []
    while True:
        try:
            Settings.model_validate(tree.merged(below, layer), by_name=False)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        else:
            return problems
        place = tuple(map(str, error["loc"]))
        # A provider is dropped whole, or its key could go to an address meant for another.
        key = place[:2] if place[0] == "providers" else place
        while not tree.has(layer, key):
            key = key[:-1]
        tree.drop(layer, key)
        named = place if place[0] == "providers" else key
        expected = (
            "should be provider/model-id or builtin"
            if key in trust.MODEL_KEYS[:2]
            else error["msg"]
        )
        problems.append(f"{'.'.join(named)} is not valid: {expected.removeprefix('Input ')}")
