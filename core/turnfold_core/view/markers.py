"""Marks the end of what will not change, so that it stays cached when what follows is folded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from turnfold_core.conversation.body import Item
from turnfold_core.conversation.memo import memoized
from turnfold_core.conversation.message import Marker, Message, Role
from turnfold_core.formats.base import Api
from turnfold_core.formats.request import Request


def add(
    request: Request, messages: list[Message], ends: Iterable[int], default: Marker | None
) -> None:
    """Marks the prefixes of `messages` with these lengths, in order, while the limit allows.

    `default` is the marker for a request that has none of its own.
    """
    if not (fallback := request.markers[-1] if request.markers else default):
        return
    api, outside = request.api, [*request.fixed_markers, *request.api.body_markers(request.body)]
    hosts = [at for at, message in enumerate(messages) if message.markers]
    room = api.marker_limit(request.body) - len(outside)
    room -= sum(len(messages[at].markers) for at in hosts)
    for end in ends:
        place = last_markable(api, messages, end)
        if place is None or messages[place].markers:
            continue
        later = [at for at in hosts if at >= place]
        if room < 1 and len(later) > 1:
            # The provider finds the older one's entry anyway, by looking back from the newer.
            hosts.remove(older := later.pop(0))
            room += len(messages[older].markers)
            messages[older] = _unmarked(messages[older], api)
        if room < 1:
            return
        # Longer lifetimes must come first, which holds for a copy of either neighbour.
        messages[place] = _marked(messages[place], api, _next_marker(messages[place:]) or fallback)
        room -= 1


def last_markable(api: Api, messages: Sequence[Message], end: int) -> int | None:
    """The last of the first `end` messages that can take a marker."""
    roles = (Role.USER, Role.TOOL) if api.marks_results else (Role.USER,)
    earlier = reversed(range(min(end, len(messages))))
    return next((at for at in earlier if messages[at].role in roles and messages[at].parts), None)


def _next_marker(messages: Sequence[Message]) -> Marker | None:
    return next((message.markers[0] for message in messages if message.markers), None)


@memoized
def _marked(message: Message, api: Api, marker: Marker) -> Message:
    item = Item.of(api.marked(message.item.value(), marker))
    return replace(message, item=item, markers=(marker,))


@memoized
def _unmarked(message: Message, api: Api) -> Message:
    return replace(message, item=Item.of(api.without_markers(message.item.value())), markers=())
