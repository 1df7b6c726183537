"""Finds a summary in a text, however a host has wrapped, indented or escaped it.

Only words are compared. Text around the summary counts as wrapping only where it is markup or
plainly speaks of the summary: anything else may be an instruction, and is handed back.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh32_hexdigest

# Lengths past which a summary is unlikely, and all but unable, to be in a prompt by chance.
_UNUSUAL = 14
_DISTINCTIVE = 60
_LONGEST_WRAPPING = 2000

_ENTITY = r"&(?:amp;)*#?\w+;"
# Each letter outside ASCII is a word, since it may stand as an escape.
_TOKEN = re.compile(
    rf"(?<!\\)\\++(?:u([0-9a-fA-F]{{4}})|[nrtbf])|{_ENTITY}"
    r"|([A-Za-z0-9]+|[^\W\x00-\x7f\U00010000-\U0010ffff])"
)
_SPEAKS_OF_IT = (
    r"summar|compact|checkpoint|recap|hand-?o(?:ff|ver)|so far"
    r"|(?:earlier|previous|prior|past|conversation) (?:conversation|context|session|history)"
)
_INTRODUCES = re.compile(
    r"(?i)\W*(?:the|this|here|below|what follows|an?|summary|compact(?:ed|ion)|checkpoint|recap"
    r"|earlier|previous|prior|past|conversation|context|session|begin|start|end|so far)\b"
)
_POINTS_AT_IT = re.compile(r"(?i)below|above|follow|continued|compacted|summari[sz]ed")
_COMMANDS = re.compile(r"(?i)\b(?:must|should|never|always|only|not|don.t|please|wrong)\b")
_SENTENCE_START = re.compile(r"(?<=[.!?:]\s)|(?<=\n)")
_OPENING = re.compile(r"""(?:<[\w-]+(?:\s[^<>]*)?>|<!\[CDATA\[|"\w+":|[-=~"'\[({<>*|#\s])*+""")
_FENCE = re.compile(r"\s*```\w*\s*")
_SAME_LINE = re.compile(rf"(?:</[\w-]+>|{_ENTITY}|\\+[nrt]|[^\w\s<]|[ \t]+(?=[^\w<]*+(?:\n|$)))*+")
_CLOSING = re.compile(r"""\s*+(?:</[\w-]+>|[-=~"'\])}>*|]+(?=\s*?(?:\n|$)))""")


class Found(NamedTuple):
    rest: str  # the text less the summary and its wrapping
    is_certain: bool  # too long for chance, or wrapped as a summary
    is_plausible: bool  # more than a word or two, or alone on its lines


def phrase_hash(summary: str) -> str:
    """Of the summary's longest phrase. It is among the `phrase_hashes` of any text that has it."""
    return xxh32_hexdigest(max(_phrases(summary), key=len, default="").encode())


def phrase_hashes(text: str) -> set[str]:
    return {xxh32_hexdigest(phrase.encode()) for phrase in _phrases(text)}


def find(summary: str, text: str) -> Found | None:
    words, sought = list(_words(text)), [word for word, _ in _words(summary)]
    joined, phrase = _spaced([word for word, _ in words]), _spaced(sought)
    if not sought or (found := joined.find(phrase)) < 0:
        return None
    first = joined.count(" ", 0, found)
    before = text[: words[first][1].start()]
    after = text[words[first + len(sought) - 1][1].end() :]
    lead, tail = _without_lead_in(before), _without_closing(after)
    is_wrapped = any(_words(before[len(lead) :]))
    shares_a_line = any(_words(lead.rpartition("\n")[2])) or (
        bool(tail) and "\n" not in after[: -len(tail)]
    )
    return Found(
        "\n\n".join(filter(None, (lead.strip(), tail.strip()))),
        len(phrase) > _DISTINCTIVE or (is_wrapped and not shares_a_line),
        len(phrase) > _UNUSUAL or not shares_a_line,
    )


def _words(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for match in _TOKEN.finditer(text):
        word = chr(int(match[1], 16)) if match[1] else match[2]
        if word and word.isalnum():
            yield word, match


def _phrases(text: str) -> list[str]:
    words = [word for word, _ in _words(text)]
    return [*words, *map(" ".join, zip(words, words[1:], words[2:], strict=False))]


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _without_lead_in(text: str) -> str:
    """Ends just before the summary's first word, so its own punctuation goes too."""
    end = len(text)
    for sentence in reversed(_SENTENCE_START.split(text[-_LONGEST_WRAPPING:])):
        plain = re.sub(r"\\+[nrt]", " ", html.unescape(sentence))
        is_own = end == len(text) and not any(_words(sentence))
        opens_fence = _FENCE.fullmatch(plain) and text.count("```", 0, end) % 2
        if not (is_own or opens_fence or _OPENING.fullmatch(plain) or _is_about_summary(plain)):
            break
        end -= len(sentence)
    return text[:end]


def _without_closing(text: str) -> str:
    """Begins just after the summary's last word, so its own punctuation goes too."""
    text, beyond = text[:_LONGEST_WRAPPING], text[_LONGEST_WRAPPING:]
    at = match.end() if (match := _SAME_LINE.match(text)) else 0
    while True:
        line, _, _ = (rest := text[at:].lstrip()).partition("\n")
        if match := _CLOSING.match(text, at):
            at = match.end()
        elif (line.strip() == "```" and rest.count("```") % 2) or _marks_the_end(line):
            at = len(text) - len(rest) + len(line)
        else:
            return rest + beyond


def _marks_the_end(line: str) -> bool:
    return len(line.split()) <= 5 and "end" in line.lower() and _is_about_summary(line)


def _is_about_summary(sentence: str) -> bool:
    is_about = _INTRODUCES.match(sentence) and re.search(_SPEAKS_OF_IT, sentence, re.IGNORECASE)
    is_label = not sentence.rstrip().endswith((".", "!", "?"))
    return bool(is_about and (is_label or _POINTS_AT_IT.search(sentence))) and not _COMMANDS.search(
        sentence
    )
