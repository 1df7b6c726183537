"""Finds the results with which an agent fetched again what a fold had removed."""

from collections import defaultdict
from collections.abc import Sequence

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Call, Message, Result
from turnfold_core.conversation.text import distinct_lines
from turnfold_core.formats.request import Request
from turnfold_core.hosts.base import Kind
from turnfold_core.hosts.calls import ToolUse
from turnfold_core.view.results import Located, last_step, located, located_in
from turnfold_core.view.view import Place, View

_FEWEST_LINES = 3
_SAMPLED_LINES = 24
_BLOCK = 256  # messages


def rereads_among(results: Sequence[Located], view: View, request: Request) -> list[Place]:
    """Those that recall a span, or mostly repeat text which the model could no longer see."""
    return [
        one.place
        for one in results
        if not view.hides(one.place) and (one.use.is_recall or _brings_back(one, view, request))
    ]


def is_extra_round(view: View, request: Request) -> bool:
    """Whether the last reply did nothing but fetch again what was folded."""
    step = last_step(request)
    answers = sum(len(message.answers) for message in request[step])
    return 0 < answers == sum(place.at in step for place in view.rereads)


def without_rereads(view: View, request: Request) -> Request:
    """The history as it would be without turnfold. It is for counting, and cannot be sent."""
    if not view.rereads:
        return request
    reach = view.reach
    return request.with_messages(
        [*_without_rereads(view, request.messages[:reach]), *request.messages[reach:]]
    )


def _brings_back(new: Located, view: View, request: Request) -> bool:
    removed = _removed_lines(view, request.messages[: view.reach])
    every = new.use.result.text.split("\n")
    sample = distinct_lines("\n".join(every[:: 1 + len(every) // _SAMPLED_LINES]))
    if all(map(sample.isdisjoint, removed)):
        return False  # as for most results, which are then not read any further
    lines = _lines(new.use)
    needed = max(_FEWEST_LINES, len(lines) / 2)
    if len(back := frozenset().union(*map(lines.intersection, removed))) < needed:
        return False
    for place, _, earlier in located(request, range(new.step.start)):
        if not view.hides(place):
            back -= _lines(earlier)  # the agent could still see these
        elif _is_rerun(new.use, earlier) and lines - _lines(earlier):
            return False  # the agent wanted the news in its output
    return len(back) >= needed


def _is_rerun(use: ToolUse, earlier: ToolUse) -> bool:
    return use.kind is Kind.SHELL and use.subject == earlier.subject


@memoized
def _lines(use: ToolUse) -> frozenset[str]:
    return distinct_lines(use.result.text)


@memoized
def _removed_lines(view: View, history: Sequence[Message]) -> list[frozenset[str]]:
    """By blocks of messages, since a new view changes few of them."""
    shortened = defaultdict[int, list[Place]](list)
    for at, nth in (fold.result for fold in view.spans if fold.result):
        shortened[at // _BLOCK].append(Place(at % _BLOCK, nth))
    blocks = []
    for start in range(0, len(history), _BLOCK):
        first, *rest = history[start : start + _BLOCK]
        gone = [at - start for at in range(start, start + _BLOCK) if at in view.removed]
        blocks.append(_removed_in(first, rest, gone, shortened[start // _BLOCK]))
    return blocks


@memoized
def _removed_in(
    first: Message, rest: Sequence[Message], gone: Sequence[int], shortened: Sequence[Place]
) -> frozenset[str]:
    block = [first, *rest]
    parts = (part for at in gone for part in block[at].parts)
    texts = [part.text for part in parts if type(part) is Result or type(part) is Call]
    for at, nth in shortened:
        texts.append([part for part in block[at].parts if type(part) is Result][nth].text)
    return distinct_lines("\n".join(texts))


@memoized
def _without_rereads(view: View, history: Sequence[Message]) -> list[Message]:
    conversation, rereads = Conversation(history, 0), set(view.rereads)
    messages: list[Message] = []
    for step in conversation.steps(range(len(history))):
        uses = [use for place, _, use in located_in(conversation, step) if place in rereads]
        gone = {id(part) for use in uses for part in (use.call, use.result)}
        if not gone:
            messages += conversation[step]
        elif len(gone) < 2 * sum(len(message.calls) for message in conversation[step]):
            parts = ((m, [p for p in m.parts if id(p) not in gone]) for m in conversation[step])
            kept = [
                Message.of(m.item, m.role, left, markers=m.markers) for m, left in parts if left
            ]
            messages += kept
    return messages
