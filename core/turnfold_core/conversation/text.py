"""Makes a piece of text fit to be quoted."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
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
