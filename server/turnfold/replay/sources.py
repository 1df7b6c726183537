"""Finds the logs to replay: under the paths that were given, or where the agents keep theirs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from turnfold.agents.base import home_folder
from turnfold.replay import entries, logs
from turnfold.replay.entries import LogEntries, LogEntry
from turnfold.replay.logs import opencode_database
from turnfold.replay.recording import Recording
from turnfold_core.protocol import UserError

_DATABASE = "opencode*.db"


class Source(NamedTuple):
    """A file, or one session in OpenCode's database."""

    path: Path
    session: str | None = None

    def __str__(self) -> str:
        return f"{self.path}#{self.session}" if self.session else str(self.path)

    def read(self) -> list[Recording]:
        """Raises `UserError` with the reason why it cannot be replayed."""
        if self.path.suffix == ".db":
            export = opencode_database.export(self.path, self.session or "")
            return logs.recordings_in(LogEntries([LogEntry(1, export)], {}), self.path)
        return logs.recordings_in(entries.read(self.path), self.path)


class LogFolder(NamedTuple):
    folder: Path
    pattern: str


def usual_places() -> list[LogFolder]:
    """Where each agent keeps its logs. OpenCode follows XDG on macOS and Windows too."""
    codex = home_folder("CODEX_HOME", "~/.codex")
    return [
        LogFolder(home_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects", "**/*.jsonl"),
        LogFolder(codex / "sessions", "**/*.jsonl*"),
        LogFolder(codex / "archived_sessions", "**/*.jsonl*"),
        LogFolder(home_folder("GEMINI_CLI_HOME", "~") / ".gemini/tmp", "*/chats/**/*.json*"),
        LogFolder(home_folder("XDG_DATA_HOME", "~/.local/share") / "opencode", _DATABASE),
        LogFolder(home_folder("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions", "**/*.jsonl"),
    ]


def installed(since: float) -> list[Source]:
    """The logs of the agents on this machine, as far as they were written to after `since`."""
    files = (file for place in usual_places() for file in _matching(*place))
    return _sources(filter(Path.is_file, files), since)


def under(paths: Iterable[Path], since: float) -> list[Source]:
    """A folder stands for the JSON files and OpenCode's databases anywhere under it."""
    return _sources((file for path in paths for file in _files_under(path)), since)


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in _matching(path, "**/*"):
        if (".json" in file.name.lower() or file.match(_DATABASE)) and file.is_file():
            yield file


def _matching(folder: Path, pattern: str) -> list[Path]:
    """Sorted as text, so that `NAME.jsonl` comes before its subagents' logs in `NAME/`."""
    return sorted(folder.glob(pattern), key=str)


def _sources(files: Iterable[Path], since: float) -> list[Source]:
    found: list[Source] = []
    for file in {file.resolve(): file for file in files}.values():
        if file.suffix == ".db":
            try:
                found += (Source(file, one) for one in opencode_database.sessions(file, since))
            except UserError:
                found.append(Source(file))  # reading it fails again, and reports why
        elif file.stat().st_mtime >= since:
            found.append(Source(file))
    return found
