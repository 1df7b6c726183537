"""Tells sentences from code, logs, listings and diffs, in any language."""

import re

_SAMPLED_LINES = 200
# In characters.
_LONGEST_BREAK = 800  # between the sentences of one passage: a table, say, or an example
SHORTEST_PASSAGE = 300

_LINE = re.compile(r"(?:\\n)*+((?:[^\n\\]++|\\(?!n))++)")  # in a JSON string, `\n` ends one too
_LINE_NUMBER = re.compile(r"\s*(?:\d+[\t→:|])?\s*")
_NOT_PROSE = re.compile(
    r"//|/\*|\* @|\+"  # a comment in code, or a line that a diff adds
    r"|[\w./\\@-]+(?:[:-]\d+[:-]|\()"  # a search hit, a compiler's message, or a call
    r"|\[[A-Z]+\]|\d{4}[-/]\d\d[-/]\d\d[T ]\d|[0-9a-f]{7,40} "  # a line of a log
    r"""|[^\s"]{0,40} ?:?= ?["']"""  # an assignment
)
# Four words in a row, or a run of a script that puts no spaces between words.
_WORDS = re.compile(r"(?:\b[^\W\d_]++[,:;]? ){3}[^\W\d_]{2}|[\u0e00-\u0e7f\u3040-\u9fff]{6}")
_DIFF = re.compile(r"^@@ -\d", re.MULTILINE)


def share_in(text: str) -> float:
    """How much of `text` is sentences, from 0 to 1."""
    own = _before_diff(text)
    lines = _LINE.findall(own)
    sampled = [_LINE_NUMBER.sub("", line, 1) for line in lines[:: 1 + len(lines) // _SAMPLED_LINES]]
    sentences = sum(len(line) for line in sampled if _is_sentence(line))
    return sentences and sentences / sum(map(len, sampled)) * len(own) / len(text)


def passages(text: str) -> list[range]:
    """The stretches of `text` that read as a document, each with the line that heads it."""
    found: list[tuple[range, int]] = []  # each with the length of its sentences
    heading = 0
    for line in _LINE.finditer(_before_diff(text)):
        if _is_sentence(bare := _LINE_NUMBER.sub("", line[1], 1)):
            joins = found and line.start() - found[-1][0].stop <= _LONGEST_BREAK
            earlier, length = found.pop() if joins else (range(heading, heading), 0)
            found.append((range(earlier.start, line.end()), length + len(bare)))
        heading = line.start() if bare else heading
    return [passage for passage, length in found if length >= SHORTEST_PASSAGE]


def _before_diff(text: str) -> str:
    return text[: found.start()] if (found := _DIFF.search(text)) else text


def _is_sentence(line: str) -> bool:
    return not _NOT_PROSE.match(line) and _WORDS.search(line, 0, 200) is not None
