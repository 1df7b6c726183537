"""The effective settings: defaults, files and options merged key by key, and kept current."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import InitializationOptions, Scope, SettingsFiles, UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import mask, printable
from turnfold_core.settings import files, last_good, mistakes, tree, trust
from turnfold_core.settings.presets import PRESETS
from turnfold_core.settings.schema import Settings
from turnfold_core.settings.tree import Key

DEFAULT = "default"
OPTIONS = "initializationOptions"
# The kinds of layer, from the weakest. `host` is a host's own global file.
SOURCES = (DEFAULT, "host", "global", "hostProject", "project", "options")
_SECTIONS = [field.alias or name for name, field in Settings.model_fields.items()]
_ARTIFACT_ROOT = ("compaction", "artifactRoot")
_REPORTED = 20  # problems in one layer


@dataclass
class _SettingsFile:
    path: Path
    scope: Scope
    sections: tuple[str, ...] = ()  # the only ones to read, in a host's file
    holds: str | None = None  # the section whose keys stand at the file's top level
    content: Json = field(default_factory=dict)
    kept: Json = field(default_factory=dict)  # the part of `content` that its copy holds

    def load(self) -> str | None:
        """Reads the file. If it is broken, says why, and puts its last good content in force."""
        try:
            content = files.read(self.path)
        except UserError as error:
            if (copy := last_good.load(self.path)) and copy != self.kept:
                self.content = self.kept = copy  # another process has read a later version
            return f"{error} (its last good settings stay in force)" if self.content else str(error)
        content = {self.holds: content} if self.holds else content
        self.content = {name: content[name] for name in self.sections or content if name in content}
        return None


@dataclass
class _Layer:
    origin: str
    folder: Path  # where its relative paths start
    scope: Scope
    content: Json
    problems: list[str] = field(default_factory=list)

    def clean(self, below: Json) -> None:
        if self.scope == "project":
            self.problems += trust.remove_forbidden(self.content)
        self.problems += mistakes.remove_malformed(self.content, below)
        self.problems += mistakes.misspelt(self.content)
        self.content = {name: self.content[name] for name in _SECTIONS if name in self.content}
        if artifacts := tree.get(self.content, _ARTIFACT_ROOT):
            tree.put(self.content, _ARTIFACT_ROOT, str(self.folder / _expanded(artifacts)))


class LayeredSettings:
    def __init__(
        self,
        root: Path | None,
        options: InitializationOptions,
        warn: Callable[[str], None],
        defaults: Json | None = None,
    ) -> None:
        self.paths: dict[Scope, Path] = {"global": paths.global_settings()}
        # With TURNFOLD_HOME at ~/.turnfold, the user's own file looks like the home folder's.
        if root and paths.project_settings(root) != self.paths["global"]:
            self.paths["project"] = paths.project_settings(root)
        self.problems: list[str] = []
        self.origins: dict[Key, str] = {}
        self._root = root
        self._warn = warn
        self._ephemeral = options.ephemeral
        self._defaults = tree.merged({"providers": PRESETS}, defaults or {})
        self._options = tree.copied(options.settings or {})
        self._approvals = self.paths["global"].with_name("approved-models.json")
        self._files = self._files_in_order(options.settings_files or SettingsFiles())
        self._stamps: list[files.Stamp] = []
        self._shared: dict[str, LayeredSettings] = {}  # by project
        self.current = Settings()
        self.refresh()

    def _files_in_order(self, hosts: SettingsFiles) -> list[_SettingsFile]:
        def theirs(name: str | None, scope: Scope, holds: str | None = None) -> list[_SettingsFile]:
            # A host's own `compaction` and `providers` sections mean something else.
            sections = (holds,) if holds else ("compress", "reasoningZip")
            return [_SettingsFile(_expanded(name), scope, sections, holds)] if name else []

        return [
            *theirs(hosts.global_, "global"),
            *theirs(hosts.compaction, "global", "compaction"),
            _SettingsFile(self.paths["global"], "global"),
            *theirs(hosts.project, "project"),
            *([_SettingsFile(self.paths["project"], "project")] if "project" in self.paths else []),
        ]

    def refresh(self) -> bool:
        """Reads the files again if one has changed, and says whether one had."""
        stamps = [files.stamp(file.path) for file in self._files] + [files.stamp(self._approvals)]
        refreshed = [shared.refresh() for shared in self._shared.values()]
        if stamps == self._stamps and not any(refreshed):
            return False
        self._stamps = stamps
        self._merge()
        return True

    def shared_in(self, project: str) -> "LayeredSettings":
        """What turnfold's own files say in a project, without this host's options and files."""
        if project not in self._shared:
            root, options = Path(project) if project else None, InitializationOptions()
            options.ephemeral = self._ephemeral
            self._shared[project] = LayeredSettings(root, options, lambda _: None)
        return self._shared[project]

    def source_of(self, key: Key) -> str:
        """The kind of layer that decides a setting: one of `SOURCES`."""
        kinds = {
            **{str(f.path): "host" if f.scope == "global" else "hostProject" for f in self._files},
            **{str(path): scope for scope, path in self.paths.items()},
            OPTIONS: "options",
        }
        return kinds.get(self.origins.get(key, ""), DEFAULT)

    def scope_for(self, key: Key) -> Scope:
        """The project's file where it exists, or where only it could override the host's."""
        exists = "project" in self.paths and files.stamp(self.paths["project"])
        return "project" if exists else self.nearest_with(key)

    def nearest_with(self, key: Key) -> Scope:
        found = any(file.scope == "project" and tree.has(file.content, key) for file in self._files)
        return "project" if found and "project" in self.paths else "global"

    def set(self, key: Key, value: Any, scope: Scope) -> None:
        change: Json = {}
        tree.put(change, key, value)
        if problems := mistakes.remove_malformed(tree.copied(change), self._merged):
            raise UserError(problems[0])
        if self._ephemeral:
            tree.put(self._options, key, value)
            return self._merge()
        if scope == "project" and key in trust.MODEL_KEYS and value:
            approval = (str(self._root), value)
            files.update(self._approvals, lambda content: tree.put(content, approval, True))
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
        faults = [file.load() for file in self._files]
        layers = [
            *(
                _Layer(str(f.path), f.path.parent, f.scope, tree.copied(f.content))
                for f in self._files
            ),
            _Layer(OPTIONS, self.paths["global"].parent, "global", tree.copied(self._options)),
        ]
        self._merged = self._combined(layers)
        self.current = Settings.model_validate(self._merged, by_name=False)
        self.origins = {key: one.origin for one in layers for key, _ in tree.leaves(one.content)}
        known = self.current.model_dump(by_alias=True)
        for file, layer, fault in zip(self._files, layers, faults, strict=False):
            if not fault and not self._ephemeral:
                file.kept = last_good.worth_keeping(layer.content, known)
                last_good.save(file.path, file.kept)
        problems = [fault for fault in faults if fault]
        problems += [f"{one.origin}: {text}" for one in layers for text in one.problems[:_REPORTED]]
        problems = [printable(mask(problem)) for problem in problems]
        if new := [problem for problem in problems if problem not in self.problems]:
            self._warn("Settings: " + "; ".join(new))
        self.problems = problems

    def _combined(self, layers: list[_Layer]) -> Json:
        def merged(some: Iterable[_Layer]) -> Json:
            return reduce(tree.merged, (layer.content for layer in some), self._defaults)

        projects = [layer for layer in layers if layer.scope == "project"]
        for at, layer in enumerate(layers):
            layer.clean(merged(layers[:at]))
        users = merged(layer for layer in layers if layer.scope == "global")
        for layer in projects:
            layer.problems += trust.remove_unapproved(
                layer.content, users, merged(layers), self._approved()
            )
        effective: Json = tree.copied(merged(layers))
        trust.withhold_keys(effective, users)
        return effective

    def _approved(self) -> Json:
        try:
            approved = files.read(self._approvals).get(str(self._root))
        except UserError:
            return {}
        return approved if isinstance(approved, dict) else {}


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown ~user)
