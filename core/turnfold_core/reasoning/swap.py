"""Puts traces into requests from a host that has kept its own reasoning.

A stored trace is in every later request, so the view changes once and never back.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Call, Message, Role, Text, digest
from turnfold_core.formats.base import Api
from turnfold_core.formats.request import Request
from turnfold_core.reasoning.rules import plain_reasoning
from turnfold_core.store.traces import Traces


def keys_of(reply: Sequence[Message]) -> dict[str, str]:
    """A key for each piece of plain reasoning, the same in every format.

    It covers what the reply said, so that an older reply with the same reasoning is left alone,
    but not the white space around it, which hosts trim.
    """
    parts = [part for message in reply for part in message.parts]
    said = [part.text.strip() for part in parts if type(part) in (Text, Call)]
    return {
        text: digest(text.strip(), "".join(said)).hex()
        for message in reply
        for text in plain_reasoning(message)
    }


def with_traces(request: Request, store: Traces, *, beside_calls: bool) -> Request:
    """Costs one query, and parses or hashes only what is new."""
    keyed = list(_keyed_replies(request, beside_calls))
    found = store.find([key for _, keys in keyed for key in keys.values()]) if keyed else {}
    if not found:
        return request
    messages = list(request.messages)
    for reply, keys in keyed:
        if traces := {text: found[key] for text, key in keys.items() if key in found}:
            for at in reply:
                if not traces.keys().isdisjoint(plain_reasoning(messages[at])):
                    messages[at] = _rewritten(messages[at], request.api, traces)
    return request.with_messages(messages)


def _keyed_replies(request: Request, beside_calls: bool) -> Iterator[tuple[range, dict[str, str]]]:
    start = 0
    for role, group in groupby(request.messages, lambda message: message.role):
        run = list(group)
        is_wanted = role is Role.ASSISTANT and (beside_calls or not any(m.calls for m in run))
        if is_wanted and (keys := _keys_of(run[0], run[1:])):
            yield range(start, start + len(run)), keys
        start += len(run)


@memoized
def _keys_of(first: Message, rest: Sequence[Message]) -> dict[str, str]:
    return keys_of([first, *rest])


@memoized
def _rewritten(message: Message, api: Api, traces: dict[str, str]) -> Message:
    zipped = api.with_reasoning(message.item.value(), lambda text: traces.get(text, text))
    return api.read(Item.of(zipped))
