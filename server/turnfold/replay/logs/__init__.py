"""One reader for each kind of file, chosen by what the file holds."""

from pathlib import Path

from turnfold.replay import entries
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.claude_code import ClaudeCodeLog
from turnfold.replay.logs.codex import CodexLog
from turnfold.replay.logs.pi import PiLog
from turnfold.replay.logs.saved_request import SavedRequest
from turnfold.replay.recording import Recording
from turnfold_core.protocol import UserError

_READERS: tuple[type[Reader], ...] = (SavedRequest, PiLog, ClaudeCodeLog, CodexLog)


def read(path: Path) -> Recording:
    """Raises `UserError` with the reason why the file cannot be replayed."""
    return recording_of(entries.read(path))


def recording_of(found: entries.Entries) -> Recording:
    for reader in _READERS:
        if any(reader.recognises(entry.value) for entry in found.whole):
            return reader().read(found)
    raise UserError("it is neither a log of pi, Claude Code or Codex nor a request body")
