"""How likely the agent is to need an old result again, from what it has done since."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Call, Message, Text
from turnfold_core.formats.request import Request
from turnfold_core.hosts.base import Kind
from turnfold_core.hosts.calls import ToolUse
from turnfold_core.view.results import Located

# Of the file text dropped from under it, a live model read this much again at once.
_BEFORE_AN_EDIT = 0.45  # inside a turn, after reading and before the first edit
_AFTER_THE_WORK = 0.13  # at a new prompt
_AFTER_READING = 2 * _AFTER_THE_WORK  # at a new prompt, where the edits may be still to come
_OF_OUTPUT = 0.03  # a command's output is seldom needed twice, and its verdict stays
_HALF_LIFE = 20  # replies that do not draw on a result, for the risk to halve

# How many such replies show that the turn in progress has moved on from a result.
UNUSED = 3
UNUSED_BEFORE_AN_EDIT = 10

_SHARED_NAMES = 3  # a reply with fewer of a result's names may have them from anywhere
_CODE_NAME = re.compile(r"\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*", re.ASCII)
_WORD = re.compile(r"\w{6,80}", re.ASCII)


class Activity:
    """What the agent has lately edited and spoken of, in one request."""

    def __init__(self, request: Request, results: Sequence[Located]) -> None:
        self._replies, self._turn = request.replies, request.turns[-1].start
        self._last_turn = request.turns[-2:][0].start
        edits = (one for one in results if one.use.edited_paths)
        self._edited_at = {_file_name(p): one.place.at for one in edits for p in one.use.paths}
        self._last_edit = max(self._edited_at.values(), default=0)
        # A host that answers "unchanged" has sent the agent back to an earlier read.
        pointers = (one for one in results if one.use.is_unchanged)
        self._pointed_at = {_file_name(p): one.place.at for one in pointers for p in one.use.paths}
        self._lately = min(self._replies[-UNUSED:], default=0)
        self._names = frozenset().union(*map(_names_in, request.messages[self._lately :]))

    def risk(self, one: Located) -> float | None:
        """The chance that the agent needs a result again if it goes now. None if it is in use."""
        at, use = one.place.at, one.use
        is_current, awaits_edit = at > self._turn, at > self._last_edit
        idle = self._replies_since(self._used_at(one))
        is_material = awaits_edit and use.kind is not Kind.SHELL
        if is_current and idle < (UNUSED_BEFORE_AN_EDIT if is_material else UNUSED):
            return None
        if self._is_for_plan(one):
            return None
        if not (use.is_lookup or use.is_confirmed_edit):
            return _OF_OUTPUT
        risk = _BEFORE_AN_EDIT if is_current else _AFTER_READING
        return float((risk if awaits_edit else _AFTER_THE_WORK) * 0.5 ** (idle / _HALF_LIFE))

    def _is_for_plan(self, one: Located) -> bool:
        """Whether the last turn read a file, edited nothing, and ended by speaking of that file."""
        is_from_last_turn = self._last_edit < self._last_turn < one.place.at < self._turn
        return is_from_last_turn and one.use.prints_files and self._is_spoken_of(one)

    def _used_at(self, one: Located) -> int:
        """Where the agent last turned to the result's file, or used several of its names."""
        if one.place.at < self._lately and self._is_spoken_of(one):
            return self._replies[-1]
        paths = one.use.paths if one.use.is_lookup or one.use.is_confirmed_edit else ()
        touches = (self._edited_at, self._pointed_at)
        return max([one.place.at, *(at.get(_file_name(p), 0) for p in paths for at in touches)])

    def _is_spoken_of(self, one: Located) -> bool:
        names = self._names
        return len(names) >= _SHARED_NAMES and len(names & _words(one.use)) >= _SHARED_NAMES

    def _replies_since(self, at: int) -> int:
        return len(self._replies) - bisect_right(self._replies, at)


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


@memoized
def _words(use: ToolUse) -> frozenset[str]:
    return frozenset(_WORD.findall(use.result.text))


@memoized
def _names_in(message: Message) -> frozenset[str]:
    """The names from code that the assistant or the user has just used."""
    texts = (part.text for part in message.parts if type(part) is Text or type(part) is Call)
    return frozenset(filter(_CODE_NAME.fullmatch, _WORD.findall("\n".join(texts))))
