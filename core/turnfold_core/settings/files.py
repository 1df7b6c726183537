"""Reads and writes a JSON settings file, which may have comments and trailing commas."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from turnfold_core.conversation.jsontext import Json, check_depth
from turnfold_core.protocol import UserError
from turnfold_core.runtime import paths
from turnfold_core.settings import jsonc

LARGEST = 1 << 20

Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def read(path: Path) -> Json:
    """A missing or blank file is empty."""
    return _text_and_content(path)[1]


def _text_and_content(path: Path) -> tuple[str, Json]:
    try:
        if not path.is_file():
            return "", {}
        if path.stat().st_size > LARGEST:
            raise UserError(f"{path} is larger than 1 MB")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        content = jsonc.loads(text)
        check_depth([content])
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} does not hold a JSON object")
    return text, content


def update(path: Path, change: Callable[[Json], None]) -> None:
    """Replaces the file in one step. One that cannot be read is never overwritten."""
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        paths.state_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(paths.state_folder() / "settings.lock", timeout=5, mode=0o600):
            text, content = _text_and_content(path)
            change(content)
            write(path, jsonc.edited(text, content))
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror or error}") from error


def write(path: Path, text: str) -> None:
    """Atomically, keeping the file's permissions; a new file is private."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".turnfold-") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(text.encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(path.stat().st_mode if path.exists() else 0o600)
        draft.replace(path)
