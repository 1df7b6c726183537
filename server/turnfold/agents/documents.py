"""An agent's settings files, in JSON or TOML."""

import tomllib
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

from turnfold_core.settings import jsonc

BOM = "\ufeff"

Document = dict[str, Any]
Key = tuple[str, ...]


class CannotConnect(OSError):
    """Its text is one line that names the cause."""


def read_text(path: Path) -> str | None:
    """With its line endings as they are. None if there is no such file."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise CannotConnect(f"{path} cannot be read: {error}") from error


def parse(path: Path, text: str | None) -> Document:
    """A missing or blank file is empty."""
    if not (text := (text or "").removeprefix(BOM)).strip():
        return {}
    try:
        document = tomllib.loads(text) if is_toml(path) else jsonc.loads(text)
    except (ValueError, RecursionError) as error:
        language = "TOML" if is_toml(path) else "JSON"
        raise CannotConnect(f"{path} is not valid {language}: {error}") from error
    if not isinstance(document, dict):
        raise CannotConnect(f"{path} does not hold a JSON object")
    return document


def read(path: Path) -> Document:
    return parse(path, read_text(path))


def nearest_env_file(folders: Iterable[Path], *names: str) -> tuple[Path | None, Document]:
    """The first of these files in the first folder that has one, and its variables."""
    files = (folder / name for folder in folders for name in names)
    if not (file := next(filter(Path.is_file, files), None)):
        return None, {}
    from dotenv import dotenv_values  # most starts need not wait for it

    return file, dotenv_values(stream=StringIO(read_text(file)), interpolate=False)


def is_toml(path: Path) -> bool:
    return path.suffix == ".toml"
