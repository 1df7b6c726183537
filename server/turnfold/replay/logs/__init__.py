"""One reader for each kind of log, chosen by what the file holds.

A reader goes through a log's entries in order, keeps the history as the host had it, and notes a
call, with its usage, at each reply. Most hosts log messages in a format of their own, so their
readers translate to Anthropic's blocks, and `dialogue.py` makes requests of those.
"""

from pathlib import Path

from turnfold.replay.entries import LogEntries
from turnfold.replay.logs.base import Reader
from turnfold.replay.logs.claude_code import ClaudeCodeLog
from turnfold.replay.logs.codex import CodexLog
from turnfold.replay.logs.gemini_cli import GeminiCliLog
from turnfold.replay.logs.opencode import OpenCodeSession
from turnfold.replay.logs.opencode_2 import OpenCode2Session
from turnfold.replay.logs.pi import PiLog
from turnfold.replay.logs.saved_request import SavedRequest
from turnfold.replay.recording import Recording
from turnfold_core.protocol import UserError

# A request body comes last, since some logs have a list of `messages` too.
_READERS: tuple[type[Reader], ...] = (
    ClaudeCodeLog,
    CodexLog,
    GeminiCliLog,
    OpenCode2Session,
    OpenCodeSession,
    PiLog,
    SavedRequest,
)


class NothingToReplay(UserError):
    """The file is sound, but is no log or holds no call. Agents keep many such files."""


def recordings_in(found: LogEntries, path: Path) -> list[Recording]:
    """Raises `UserError` with the reason why there are none."""
    for reader in _READERS:
        if any(reader.recognises(entry.value) for entry in found.whole):
            read = (reader(path).read(entries) for entries in reader.conversations(found.whole))
            recordings = [recording for recording in read if recording.calls]
            damage = _damage(found, reader)
            if damage and not recordings:
                raise UserError(f"no call to a model could be read. {damage[0]}")
            if not recordings:
                raise NothingToReplay("it holds no call to a model")
            recordings[0].damage = damage
            return recordings
    raise NothingToReplay(
        "it is neither a request body nor a log of Claude Code, Codex, Gemini CLI, OpenCode or pi"
    )


def _damage(found: LogEntries, reader: type[Reader]) -> list[str]:
    """A sentence for each line that is left out."""
    incomplete = {one.line: "incomplete" for one in found.whole if reader.is_incomplete(one.value)}
    lines = sorted((incomplete | found.damage).items())
    return [f"Line {number} is {state}, and was left out." for number, state in lines]
