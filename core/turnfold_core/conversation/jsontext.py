"""JSON that survives a round trip: lone surrogates, huge integers and `1.10` come back as written.

The standard library's codec is the only one that keeps lone surrogates, which stay in a
conversation for good once a host has cut an emoji in half.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

Json = dict[str, Any]

MAX_DEPTH = 256
_LONGEST_INTEGER = 100
_FIRST_WINDOW = 1 << 13
_LONGEST_TAIL = 2  # "e+" may follow what looks like the end of a number
_SPACE = re.compile(rb"[ \t\r\n]*")


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"JSON is nested past the limit of {MAX_DEPTH} levels")


class Number(float):
    """A number that remembers how it was spelled."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


class Encoded:
    """A value that already exists as JSON text."""

    def pieces(self) -> list[bytes]:
        raise NotImplementedError


def _integer(spelling: str) -> int | Number:
    return int(spelling) if len(spelling) <= _LONGEST_INTEGER else Number(spelling)


def _reject(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_decoder = json.JSONDecoder(parse_float=Number, parse_int=_integer, parse_constant=_reject)


def decode(text: str | bytes) -> Any:
    try:
        return _decoder.decode(text if isinstance(text, str) else text.decode())
    except RecursionError:
        raise TooDeepError from None


def encode(value: Any) -> bytes:
    return b"".join(pieces(value))


def pieces(value: Any) -> list[bytes]:
    """`value` as JSON text in parts, so that a large body is copied only once, by the caller."""
    if isinstance(value, Encoded):
        return value.pieces()
    if isinstance(value, Number):
        return [value.spelling.encode()]
    if isinstance(value, dict):
        members = ([json.dumps(key).encode(), b":", *pieces(v)] for key, v in value.items())
        return _enclose(b"{", members, b"}")
    if isinstance(value, list | tuple):
        return _enclose(b"[", map(pieces, value), b"]")
    return [json.dumps(value).encode()]


def _enclose(opening: bytes, children: Iterator[list[bytes]], closing: bytes) -> list[bytes]:
    parts: list[bytes] = []
    for child in children:
        parts += child
        parts.append(b",")
    return [opening, *parts[:-1], closing]


class Scanner:
    """Walks JSON text, so that a caller can keep some values as bytes and parse only the rest."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0
        # The parser needs text. Only a window is decoded, since a caller may skip most of the data.
        self._window = ""
        self._window_start = 0
        self._window_size = _FIRST_WINDOW
        self._depth = 0

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        self.at = _SPACE.match(self.data, self.at).end()  # type: ignore[union-attr]
        return self.data[self.at : self.at + 1].decode("latin-1")

    def value(self) -> Any:
        value, raw = self._next()
        return value if raw.isascii() else decode(raw)

    def raw(self) -> bytes:
        """The next value's bytes, known to be valid."""
        _, raw = self._next()
        if not raw.isascii():
            raw.decode()
        return raw

    def members(self) -> Iterator[str]:
        """An object's keys. The caller reads each value before asking for the next key."""
        for _ in self._children("{", "}"):
            if self.peek() != '"':
                self._fail("a key")
            key = self.value()
            self._take(":")
            yield key

    def elements(self) -> Iterator[None]:
        """Stops before each element of an array, for the caller to read it."""
        return self._children("[", "]")

    def object(self, readers: dict[str, Callable[["Scanner"], Any]], into: Json) -> Json:
        """Fills `into` with an object, handing the objects under some keys to their own readers."""
        for key in self.members():
            reader = readers.get(key)
            into[key] = reader(self) if reader and self.peek() == "{" else self.value()
        return into

    def finish(self) -> None:
        if self.peek():
            self._fail("the end")

    def _next(self) -> tuple[Any, bytes]:
        """The value as Latin-1 reads it, which is right only for ASCII, and its bytes."""
        self.peek()
        start = self.at
        try:
            value, self.at = self._parse(start)
        except RecursionError:
            raise TooDeepError from None
        if isinstance(value, dict | list):
            check_depth(value, MAX_DEPTH - self._depth)
        return value, self.data[start : self.at]

    def _parse(self, start: int) -> tuple[Any, int]:
        """The value at `start`, and where it ends. Widens the window until the value is in it."""
        if start >= self._window_start + len(self._window):
            self._move_window(start)
        while True:
            is_last = self._window_start + len(self._window) == len(self.data)
            try:
                value, end = _decoder.raw_decode(self._window, start - self._window_start)
                if is_last or end < len(self._window) - _LONGEST_TAIL:
                    return value, self._window_start + end
            except json.JSONDecodeError as error:
                if is_last:
                    at = self._window_start + error.pos
                    raise ValueError(f"{error.msg.removesuffix(' at')} at byte {at}") from None
            if start == self._window_start:
                self._window_size *= 4
            self._move_window(start)

    def _move_window(self, start: int) -> None:
        # Latin-1 has one character for each byte, so offsets agree.
        window = memoryview(self.data)[start : start + self._window_size]
        self._window, self._window_start = str(window, "latin-1"), start

    def _children(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        self._depth += 1
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self.at += 1
                yield
        self._take(closing)
        self._depth -= 1

    def _take(self, character: str) -> None:
        if self.peek() != character:
            self._fail(f"'{character}'")
        self.at += 1

    def _fail(self, expected: str) -> NoReturn:
        raise ValueError(f"Expecting {expected} at byte {self.at}")


def check_depth(value: Any, allowed: int = MAX_DEPTH) -> None:
    level = [value]
    for _ in range(allowed):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise TooDeepError
