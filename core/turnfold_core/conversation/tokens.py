"""Token counts from OpenAI's o200k vocabulary: exact for its models, an estimate for others."""

import gzip
from binascii import a2b_base64
from functools import cache, lru_cache
from importlib.resources import files
from io import BytesIO

import tiktoken

# tiktoken slows down on long runs of one kind of character, and panics on a megabyte of spaces.
_CHUNK = 8192

_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_WORDS = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@cache
def encoding() -> tiktoken.Encoding:
    packed = (files("turnfold_core") / "data/o200k_base.tiktoken.gz").read_bytes()
    rows = map(bytes.split, BytesIO(gzip.decompress(packed)))
    ranks = {a2b_base64(token): int(rank) for token, rank in rows}
    loaded = tiktoken.Encoding("o200k", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # tiktoken's Rust core has its own copy, and this one weighs 25 MB
    return loaded


def count(text: str) -> int:
    if len(text) <= _CHUNK:
        return _count_chunk(text)
    return sum(_count_chunk(text[at : at + _CHUNK]) for at in range(0, len(text), _CHUNK))


@lru_cache(128)  # a message comes again without its cache marker; a form is counted as it is built
def _count_chunk(text: str) -> int:
    return len(encoding().encode_ordinary(text))


def trim(text: str, limit: int) -> str:
    """The start of `text`, within `limit` tokens, ending at a line's end where there is one."""
    while (size := count(text)) > limit:
        text = text[: len(text) * limit // size]
        text = text.rpartition("\n")[0] or text
    return text
