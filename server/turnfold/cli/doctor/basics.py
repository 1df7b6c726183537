"""The checks that apply to every setup."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from turnfold.cli import setting_keys
from turnfold.cli.doctor.finding import Finding, Topic
from turnfold_core.engine import Engine
from turnfold_core.protocol import Status, UserError
from turnfold_core.runtime import paths
from turnfold_core.settings import files, tree
from turnfold_core.settings.schema import BUILTIN


def settings(engine: Engine) -> list[Finding]:
    topic, layers = Topic("Settings"), engine.settings
    found = [path for path in layers.paths.values() if files.stamp(path)]
    fix = "correct the file, or remove the key with `turnfold config unset KEY`"
    faults = [topic.problem(problem, fix) for problem in layers.problems]
    faults += (topic.note(text, fix) for path in found for text in _unknown(path, layers.problems))
    return faults or [topic.ok("\n".join(map(str, found)) or "no file; the defaults apply")]


def _unknown(path: Path, reported: list[str]) -> Iterator[str]:
    with suppress(UserError):
        for key, _ in tree.leaves(files.read(path)):
            is_reported = any(f"{path}: {'.'.join(key)} " in problem for problem in reported)
            if key != ("$schema",) and not setting_keys.is_known(key) and not is_reported:
                yield f"{path}: {setting_keys.unknown(key)}"


def store(engine: Engine) -> Iterator[Finding]:
    topic, path = Topic("Store"), paths.store()
    problem, damage = engine.check_store()
    if problem:
        fix = "make it writable, free some space, upgrade turnfold, or set TURNFOLD_HOME"
        yield topic.problem(problem, fix)
    elif damage:
        yield topic.problem(f"{path} is damaged: {damage}", "move it away; a new one will begin")
    elif os.name == "posix" and path.stat().st_mode & 0o077:
        yield topic.problem("other users can read the store", f"chmod 600 {path}")
    else:
        yield topic.ok(f"{path}, {path.stat().st_size / 1e6:.1f} MB")
    for copy in sorted(path.parent.glob(f"{path.name}.corrupt-*[0-9]")):
        yield topic.note(f"a corrupt store was set aside as {copy}", "delete it, if not needed")


def keys(engine: Engine) -> Iterator[Finding]:
    current = engine.settings.current
    shown = setting_keys.shown(current)["providers"]
    is_set = {
        shown[name]["apiKeyEnv"]: bool(os.environ.get(provider.api_key_env, "").strip())
        for name, provider in current.providers.items()
        if provider.api_key_env
    }
    lines = (
        f"{state}: {', '.join(names)}"
        for state, wanted in (("set", True), ("not set", False))
        if (names := [name for name in is_set if is_set[name] == wanted])
    )
    yield Topic("Keys").ok("\n".join(lines) or "none is needed")


async def models(engine: Engine, status: Status) -> list[Finding]:
    topic, current = Topic("Model"), engine.settings.current
    if not current.compress.enabled:
        found = [topic.note("compression is disabled", "turnfold config set compress.enabled true")]
    elif not status.compress.model:
        found = [topic.note("off, so nothing is folded", "turnfold model builtin")]
    else:
        fix = "put that right, or choose another with `turnfold model`"
        found = [await _reachable(engine, topic, status.compress.model, fix)]
    if current.compaction.enabled and (name := current.compaction.compaction_model):
        fix = "put that right, or run `turnfold config unset compaction.compactionModel`"
        found.append(await _reachable(engine, Topic("Compaction"), name, fix))
    return found


def sessions(status: Status) -> Iterator[Finding]:
    """Why the last session has folded nothing, or how to begin one."""
    if status.compress.active and (reason := status.compress.reason):
        yield Topic("Sessions").note(f"in the last one, {reason}" if status.sessions else reason)


async def _reachable(engine: Engine, topic: Topic, name: str, fix: str) -> Finding:
    if name == BUILTIN:
        return topic.ok("builtin, which needs no key or network")
    try:
        window = (await engine.resolve_model(name)).context_window
    except UserError as error:
        return topic.problem(f"{name}: {error}", fix)
    return topic.ok(f"{name}, with a context of {window:,} tokens" if window else name)


def reasoning_zip(engine: Engine, status: Status) -> Iterator[Finding]:
    topic, settings = Topic("Zip"), engine.settings.current.reasoning_zip
    if not settings.enabled:
        yield topic.ok("off; `turnfold zip enable` switches it on")
    elif settings.mode == "disabled":
        yield topic.note("idle: the mode is disabled", "turnfold config unset reasoningZip.mode")
    elif settings.storage_mode == "off":
        fix = "turnfold config unset reasoningZip.storageMode"
        yield topic.note("idle: storageMode is off", fix)
    elif status.reasoning_zip.reason:
        yield topic.note(f"idle in the last session: {status.reasoning_zip.reason}")
    elif not status.reasoning_zip.traces:
        shortest = settings.thresholds.min_chars
        yield topic.note(f"idle: no reply has had {shortest:,} characters of reasoning to zip")
    else:
        yield topic.ok(f"on, in mode {settings.mode}")
