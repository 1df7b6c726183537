"""Folds as much more as the provider's limits demand, under any strategy.

It tries ever harsher views, and takes the first that fits. Past the comfortable size, or the user's
target, only old detail goes. Recent results and what still applies go only past the limit itself.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from turnfold_core.conversation.message import Attachment
from turnfold_core.folding.builder import Builder
from turnfold_core.folding.notes.entry import Rank
from turnfold_core.folding.planner_inputs import Plan
from turnfold_core.folding.spans import FEWEST_RESULTS, open_spans, recent_start
from turnfold_core.view.apply import apply
from turnfold_core.view.view import View

COMFORTABLE = 0.8  # of the limit; the rest is for the reply and the next result
_FULL = 0.95  # of the limit, since our count is an estimate
_HEADROOM = 0.75  # of a size that forced a change, so that the next step does not force another
_SMALLEST_GAIN = 0.1  # of the comfortable size
_SMALLEST_ACCOUNT = 1 / 8  # of the comfortable size; recent results are folded to keep this much


def fit(builder: Builder, view: View, earlier: View) -> Plan:
    request, inputs = builder.request, builder.inputs
    view = _within_bytes(builder, view, earlier)
    full = min(inputs.limit or inf, _limit_from_bytes(builder, view, earlier)) * _FULL
    goal = min(full * COMFORTABLE / _FULL, inputs.target or full)
    if request.tokens <= goal or (size := builder.size(view, earlier)) <= goal:
        return Plan(view)
    start = view.folded_to if inputs.is_mid_turn else view.in_place_to
    spans = open_spans(request, range(start, recent_start(request, most=0)))
    if size <= full and sum(map(request.size, spans)) < _SMALLEST_GAIN * goal:
        return Plan(view)

    best, smallest = view, size
    for candidate in _gentle(builder, view, earlier, int(goal), may_wait=size <= full):
        if (candidate_size := builder.size(candidate, earlier)) < smallest:
            best, smallest = candidate, candidate_size
        if smallest <= goal * (1 + _HEADROOM) / 2:
            break
    if smallest <= full:
        is_worth_it = size > full or smallest <= goal or size - smallest >= _SMALLEST_GAIN * goal
        return Plan(best if is_worth_it else view)
    for candidate in _harsh(builder, view, earlier, int(full * COMFORTABLE / _FULL)):
        if builder.size(candidate, earlier) <= full:
            return Plan(candidate)
    return Plan(
        best,
        warning="The user's own words, the system prompt and the tools, which are never folded, do"
        f" not fit the model's limit of about {round(full / _FULL):,} tokens.",
    )


def _gentle(
    builder: Builder, view: View, earlier: View, goal: int, may_wait: bool
) -> Iterator[View]:
    request = builder.request
    cut = recent_start(request, most=0)
    if builder.inputs.is_mid_turn:
        yield (late := builder.mid_turn(view, cut, int(goal * _SMALLEST_ACCOUNT)))
        if may_wait or builder.size(late, earlier) <= goal:
            return  # any other change would cost the turn its reasoning
    spans = open_spans(request, range(view.in_place_to, cut))
    yield builder.extended(view, spans, goal // 4)
    yield _merged(builder, view, earlier, cut, goal, int(goal * _SMALLEST_ACCOUNT))


def _harsh(builder: Builder, view: View, earlier: View, goal: int) -> Iterator[View]:
    request = builder.request
    for results in range(FEWEST_RESULTS - 1, -1, -2):
        cut = recent_start(request, fewest=results, most=0)
        yield _merged(builder, view, earlier, cut, goal, int(goal * _SMALLEST_ACCOUNT))
    yield _merged(builder, view, earlier, cut, goal, 0)
    yield _merged(builder, view, earlier, cut, goal, 0, Rank.LASTING)
    # The newest result alone is too large.
    yield _merged(builder, view, earlier, len(request.messages), goal, 0)
    yield _merged(builder, view, earlier, len(request.messages), goal, 0, Rank.LASTING)


def _merged(
    builder: Builder,
    view: View,
    earlier: View,
    cut: int,
    goal: int,
    least: int,
    up_to: Rank = Rank.REPLY,
) -> View:
    """With as long an account as leaves some headroom, but of `least` tokens anyway."""
    floor = builder.size(builder.merged(view, cut, 0, up_to), earlier)
    spare = max(goal * _HEADROOM - floor, (goal - floor) / 2, least)
    return builder.merged(view, cut, int(spare), up_to)


def _limit_from_bytes(builder: Builder, view: View, earlier: View) -> float:
    """The tokens that fit in the byte limit, where it is text that passes it."""
    request, limit = builder.request, builder.inputs.byte_limit
    if not limit or request.size_in_bytes <= limit * COMFORTABLE:
        return inf
    sent = apply(builder.as_sent(view, earlier), request)
    media = sum(p.size for m in sent.messages for p in m.parts if type(p) is Attachment)
    is_text = sent.size_in_bytes - media > limit / 2 and media < limit / 2
    return sent.tokens * (limit - media) / (sent.size_in_bytes - media) if is_text else inf


def _within_bytes(builder: Builder, view: View, earlier: View) -> View:
    """Without the oldest images and documents from tools, where the request has too many bytes."""
    request, limit = builder.request, builder.inputs.byte_limit
    if not limit or request.size_in_bytes <= limit * _FULL:
        return view
    size = apply(builder.as_sent(view, earlier), request).size_in_bytes
    if size <= limit * _FULL:
        return view
    for at, message in enumerate(request.messages):
        for place, media in enumerate(message.tool_media()):
            if (at, place) < view.media_from or view.replaces(at):
                continue
            # What the model has yet to see goes only for the limit itself, not for headroom.
            if size <= limit * (_FULL if at > request.last_reply else _HEADROOM):
                return view
            size -= media.size
            view = replace(view, media_from=(at, place + 1))
    return view
