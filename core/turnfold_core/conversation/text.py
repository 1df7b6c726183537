"""Quotes and compares pieces of text."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# A line without its indentation, and without the number or diff mark that a tool puts before it.
_LINE = re.compile(r"^[ \t]*(?:\d+[\t:→|-]|[+-])?[ \t]*(\S.{11,})", re.MULTILINE)
_WORD = 40  # characters; a longer one is cut wherever the limit falls
_FIRST_WORD, _LAST_WORD = re.compile(rf"\A\S{{0,{_WORD}}}\s"), re.compile(r"\s\S*\Z")


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which some providers refuse."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clipped(text: str, limit: int) -> str:
    """The start and the end, since conclusions and causes tend to come last."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit - limit // 4], text[-(limit // 4) :]
    # Half of a word, a path or a number would read as a different one.
    head = head[:-_WORD] + _LAST_WORD.sub("", head[-_WORD:])
    return f"{head} … {_FIRST_WORD.sub('', tail)}"


def distinct_lines(text: str) -> frozenset[str]:
    """The lines that are long enough to be recognised in another tool's output."""
    return frozenset(_LINE.findall(text))
