"""Reads a file as a sequence of JSON objects, however they are spread over lines."""

import gzip
import json
import re
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, NamedTuple

import zstandard

from turnfold_core.conversation.jsontext import Json, Number
from turnfold_core.protocol import UserError

LARGEST = 512 << 20
_MOST_FAULTS = 20
_OPENERS: dict[str, Callable[[Path, str], IO[Any] | BufferedIOBase]] = {
    ".gz": gzip.open,
    ".zst": zstandard.open,
}
_VALUE = re.compile(r"\S")
_NEXT_ENTRY = re.compile(r"[\r\n]\{|\Z")
_decoder = json.JSONDecoder(parse_float=Number, parse_constant=lambda _: None)
decode = _decoder.decode


class LogEntry(NamedTuple):
    line: int
    value: Json


class LogEntries(NamedTuple):
    whole: list[LogEntry]
    damage: dict[int, str]  # what is wrong with each other line, by its number


def read(path: Path) -> LogEntries:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            data = file.read(LARGEST + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise UserError(f"it cannot be read: {getattr(error, 'strerror', '') or error}") from None
    if len(data) > LARGEST:
        raise UserError(f"it is larger than {LARGEST >> 20} MB")
    return parse(data.decode(json.detect_encoding(data), errors="replace"))


def parse(text: str) -> LogEntries:
    """Passes over an entry that its host did not finish writing, as the hosts themselves do."""
    entries = LogEntries([], {})
    at, line, counted, faults, first_fault = 0, 1, 0, 0, ""
    while start := _VALUE.search(text, at):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, at = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            first_fault = first_fault or f"it is not valid JSON: {error}"
            if (faults := faults + 1) > _MOST_FAULTS:
                raise UserError(first_fault) from None
            at = next(_NEXT_ENTRY.finditer(text, start.end())).start()
            is_cut = at == len(text) and not text.endswith("\n")
            state = "half written" if is_cut else "not valid JSON"
            for number, broken in enumerate(text[start.start() : at].split("\n"), line):
                if broken.strip():
                    entries.damage[number] = state
        else:
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, dict):
                    entries.whole.append(LogEntry(line, one))
                else:
                    entries.damage[line] = "not a JSON object"
    if not entries.whole:
        raise UserError(first_fault or ("it holds no JSON object" if at else "it is empty"))
    return entries
