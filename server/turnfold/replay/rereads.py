"""Estimates what an agent would read again, from what the recorded one went on to use.

A reply draws on the lines that its edits replace, and on the code names in its calls. If a fold
has taken those out of the request, the agent is taken to repeat the calls that had shown them
before it goes on. That extra round then stays in its history, as it would have live.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from turnfold.replay.logs import formats
from turnfold.replay.recording import LoggedCall
from turnfold_core.conversation.body import Item
from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Call, Message, Result, Text

_REPLIES_AHEAD = 15  # an agent that goes back to read does so for the work in front of it
_SHORTEST_LINE = 9  # a shorter one, such as `} else {`, could come from anywhere
_WORTH_READING = 2  # what a text must supply: a name counts 1, and a line to replace this much
_WORD = re.compile(r"[A-Za-z_]\w{5,}", re.ASCII)
_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]")
_OLD_TEXT = re.compile(r"old_?(?:str|string|text)", re.IGNORECASE)
_PATCH = "*** Begin Patch"
_ESCAPE = re.compile(r"\\(.)")

Needs = dict[str, int]  # the texts that a reply draws on, each with its weight
Shown = Text | Call | Result


class Reread(NamedTuple):
    """One extra round, by our count."""

    asked: int  # the tokens of its calls
    fetched: int  # of their results


class Rereader:
    """Holds the extra rounds of one conversation."""

    def __init__(self) -> None:
        # By place in the logged history, and by the item before, in case the host rewrites that.
        self._rounds: dict[tuple[int, Item], list[Item]] = {}
        self._call_ids = (f"reread_{number}" for number in count(1))

    def history(self, call: LoggedCall) -> list[Item]:
        """What the call would have sent, with the extra rounds so far."""
        items = list(call.history[: call.length])
        for place, extra in sorted(self._rounds_in(call), key=lambda pair: -pair[0]):
            items[place:place] = extra
        return items

    def size_in(self, call: LoggedCall) -> int:
        """The tokens that the extra rounds add to its history, by our count."""
        items = (item for _, extra in self._rounds_in(call) for item in extra)
        return sum(call.target.api.read(item).tokens for item in items)

    def reread(self, call: LoggedCall, whole: Conversation, sent: Conversation) -> Reread | None:
        """Adds a round before the call's reply, if what was `sent` lacks what that draws on."""
        kept = set(sent.messages)
        folded = list(_shown(message for message in whole.messages if message not in kept))
        if not folded:
            return None
        visible = "\n".join([part.text for message in sent.messages for part in message.parts])
        if not _sources(_needs_ahead(call, 1), visible, folded):
            return None
        sources = _sources(_needs_ahead(call, _REPLIES_AHEAD), visible, folded)
        items = self._round(call, sources, whole)
        self._rounds.setdefault((call.length, call.history[call.length - 1]), []).extend(items)
        messages = [call.target.api.read(item) for item in items]
        fetched = sum(message.tokens for message in messages if message.answers)
        return Reread(sum(message.tokens for message in messages) - fetched, fetched)

    def _rounds_in(self, call: LoggedCall) -> Iterator[tuple[int, list[Item]]]:
        for (place, before), items in self._rounds.items():
            if place <= call.length and call.history[place - 1] is before:
                yield place, items

    def _round(self, call: LoggedCall, sources: Sequence[Shown], whole: Conversation) -> list[Item]:
        """A result's own call is repeated. What the agent itself wrote, it reads back from disk."""
        calls = {part.id: part for part in _shown(whole.messages) if type(part) is Call}
        uses, results = [], []
        for source, call_id in zip(sources, self._call_ids, strict=False):
            first = calls.get(source.id) if type(source) is Result else None
            again = first or Call("", "read", {"path": call_id})
            uses.append(formats.tool_use(call_id, again.name, again.arguments))
            results.append(formats.tool_result(call_id, source.text))
        api, names = call.target.api, {use["id"]: use["name"] for use in uses}
        reply = formats.written(api, "assistant", uses, names)
        return [*map(Item.of, reply), *map(Item.of, formats.written(api, "user", results, names))]


def _shown(messages: Iterable[Message]) -> Iterator[Shown]:
    return (part for m in messages for part in m.parts if isinstance(part, Text | Call | Result))


def _sources(needs: Needs, visible: str, folded: Sequence[Shown]) -> list[Shown]:
    """A few folded texts that supply the needs which are not visible. Later ones win ties."""
    if not (missing := [need for need in needs if need not in visible]):
        return []
    texts = (part.text for part in folded)
    supplies = [{need for need in missing if need in text} for text in texts]
    chosen: list[int] = []
    while True:
        weights = (sum(map(needs.__getitem__, supplied)) for supplied in supplies)
        weight, best = max(zip(weights, count()))
        if weight < _WORTH_READING:
            return [folded[at] for at in sorted(chosen)]
        chosen.append(best)
        supplies = [supplied - supplies[best] for supplied in supplies]


def _needs_ahead(call: LoggedCall, reply_count: int) -> Needs:
    """Those of the call's reply and of the replies after it, as far as the turn goes."""
    replies = islice(call.replies(), reply_count)
    return {k: v for reply in replies for message in reply for k, v in _needs(message).items()}


@memoized
def _needs(message: Message) -> Needs:
    arguments = list(_strings([part.arguments for part in message.parts if type(part) is Call]))
    words = (word for _, text in arguments for word in _WORD.findall(text))
    lines = (line.strip() for key, text in arguments for line in _replaced(key, text))
    return {word: 1 for word in words if _COMPOUND.search(word)} | {
        line: _WORTH_READING for line in lines if len(line) >= _SHORTEST_LINE
    }


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a call's arguments, with the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _strings(member, name)
    elif isinstance(value, list):
        for element in value:
            yield from _strings(element, key)


def _replaced(key: str, text: str) -> list[str]:
    """The lines that an argument expects to find in a file."""
    if _OLD_TEXT.fullmatch(key):
        return text.splitlines()
    patch = text.partition(_PATCH)[2]
    if patch.startswith("\\n"):  # it is a string literal in a script
        patch = _ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), patch)
    return [line[1:] for line in patch.splitlines() if line.startswith((" ", "-"))]
