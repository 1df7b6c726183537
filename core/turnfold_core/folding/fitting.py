"""Folds as much more as the provider's limits demand, under any strategy.

It tries ever harsher views, and takes the first that is small enough. Past the comfortable size, or
the user's target, old results and then old steps go. What is in use, the assistant's replies and
what still applies go only past the limit itself. The user's messages never go.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import inf

from turnfold_core.conversation.message import Attachment
from turnfold_core.folding import clearing, excerpts, forms, retention
from turnfold_core.folding.activity import UNUSED
from turnfold_core.folding.offers import Offer, Offers, with_folds
from turnfold_core.folding.planner_inputs import Plan
from turnfold_core.formats.edits import Edit
from turnfold_core.view.apply import apply
from turnfold_core.view.results import Located, located_in
from turnfold_core.view.view import Shape, View

COMFORTABLE = 0.8  # of the limit; the rest is for the reply and the next result
_FULL = 0.95  # of the limit, since our count is an estimate
_HEADROOM = 0.75  # of a size that forced a change, so that the next step does not force another
_SMALLEST_GAIN = 0.1  # of the comfortable size


def fit(offers: Offers, view: View, earlier: View) -> Plan:
    request, inputs = offers.request, offers.inputs
    view = _within_bytes(offers, view, earlier)
    full = min(inputs.limit or inf, _limit_from_bytes(offers, view, earlier)) * _FULL
    comfortable = full * COMFORTABLE / _FULL
    goal = full if inputs.only_fits else min(comfortable, inputs.target or inf)
    if request.tokens <= goal or (size := offers.size(view, earlier)) <= goal:
        return Plan(view)

    if inputs.is_mid_turn:
        if inputs.refuses_stale_thinking and size <= comfortable:
            return Plan(
                view
            )  # clearing is for the window, and a target can wait for the turn's end
        sparing = _sparing_reasoning(offers, view, earlier, full)
        if (smaller := offers.size(sparing, earlier)) <= full:
            is_worth_it = size > full or size - smaller >= _SMALLEST_GAIN * goal
            return Plan(sparing if is_worth_it else view)
    squeeze = _Squeeze(offers, clearing.in_place(offers, view), earlier)
    squeeze.gently(min(goal, comfortable) * _HEADROOM)
    if size <= full:
        is_worth_it = squeeze.size <= max(goal, size - _SMALLEST_GAIN * goal)
        return Plan(squeeze.view if is_worth_it else view)
    if squeeze.size > full:
        squeeze.harshly(comfortable, full)
    if squeeze.size <= full:
        return Plan(squeeze.view)
    return Plan(
        squeeze.view if size - squeeze.size >= _SMALLEST_GAIN * goal else view,
        warning="The user's own words, the system prompt, the tools and the newest results do not"
        f" fit the model's limit of about {round(full / _FULL):,} tokens.",
    )


def _sparing_reasoning(offers: Offers, view: View, earlier: View, full: float) -> View:
    """As small as a turn in progress gets with its reasoning. The latest results go last."""
    request = offers.request
    again = [place.at for place in view.rereads if place.at in request.turns[-1]]
    for cut in (min([*request.replies[-UNUSED - 2 :], *again], default=0), offers.unread_from):
        if offers.inputs.refuses_stale_thinking:
            smaller = clearing.up_to(offers, view, cut)
        else:
            folds = (offer.fold for offer in offers.deletions(view))
            smaller = with_folds(view, (fold for fold in folds if fold.span.stop <= cut))
        if offers.size(smaller, earlier) <= full:
            break
    return smaller


class _Squeeze:
    """A view that is made smaller stage by stage, each taking the oldest things first."""

    def __init__(self, offers: Offers, view: View, earlier: View) -> None:
        self._offers, self._request, self._earlier = offers, offers.request, earlier
        self.view, self.size = view, offers.size(view, earlier)
        self._recent = min(self._request.replies[-UNUSED - 2 :], default=0)
        turn = self._request.turns[-1]
        self._reread = {place for place in view.rereads if place.at in turn}

    def gently(self, goal: float) -> None:
        offers = self._offers

        def is_old(one: Located) -> bool:
            return one.place.at < self._recent and one.place not in self._reread

        def is_spent(one: Located) -> bool:
            return is_old(one) and not offers.needs_its_step(one)

        finished = offers.finished(self.view, range(self._recent))
        self._take(goal, [offer for offer in finished if all(map(is_old, offer.results))])
        if Edit.STEPS in self.view.refused:
            return
        self._omit(goal, self._steps(lambda one: is_spent(one) and one.use.is_lookup))
        self._omit(
            goal, self._steps(lambda one: is_spent(one) and not excerpts.ends_badly(one.use))
        )
        self._omit(goal, self._steps(is_spent))

    def harshly(self, goal: float, full: float) -> None:
        """Each stage makes some room if it can, and the next runs only if that is not enough."""
        offers, request = self._offers, self._request
        stages: tuple[Callable[[], None], ...] = (
            lambda: self._shorten(goal, lambda one: not offers.stays(one)),
            lambda: self._omit(goal, self._steps(lambda one: not offers.needs_its_step(one))),
            lambda: self._omit(goal, self._talk(request.turns[:-2]), keeps_words=False),
            lambda: self._shorten(goal, lambda one: True),
            lambda: self._omit(goal, self._talk(request.turns, all_steps=True), keeps_words=False),
            lambda: self._cut_unread(goal),
        )
        for stage in stages:
            if self.size > full:
                stage()

    def _shorten(self, goal: float, may_go: Callable[[Located], bool]) -> None:
        self._take(goal, self._offers.shortenings(filter(may_go, self._offers.whole(self.view))))

    def _take(self, goal: float, offers: Iterable[Offer]) -> None:
        folds, size = [], self.size
        for offer in sorted(offers, key=lambda offer: offer.fold.span.start):
            if size > goal:
                folds.append(offer.fold)
                size -= offer.gain
        self._become(with_folds(self.view, folds))

    def _steps(self, may_go: Callable[[Located], bool]) -> Iterator[range]:
        """The steps with calls whose results may all go, outside any model's note."""
        request = self._request
        noted = {at for fold in self.view.folds if fold.shape is Shape.NOTE for at in fold.span}
        # With a fixed budget, Claude stops thinking in a turn whose first step has none.
        first = [at for at in request.replies if at in request.turns[-1]][:1]
        spared = noted.union(first if request.api.thinks_only_after_reasoning(request.body) else ())
        for step in dict.fromkeys(one.step for one in self._offers.results):
            if spared.isdisjoint(step) and all(map(may_go, located_in(request, step))):
                yield step

    def _talk(self, turns: list[range], *, all_steps: bool = False) -> Iterator[range]:
        """The steps of `turns`, replies too, but those with lasting results only if asked."""
        for step in (step for turn in turns for step in self._request.steps(turn)):
            if all_steps or not any(
                map(self._offers.needs_its_step, located_in(self._request, step))
            ):
                yield step

    def _omit(self, goal: float, steps: Iterable[range], *, keeps_words: bool = True) -> None:
        """Leaves out more and more of `steps`. What that gains is known only once it is done."""
        waiting = [step for step in steps if self._offers.is_removable(step)]
        taken, batch = 0, max(1, len(waiting) // 8)
        while self.size > goal and taken < len(waiting):
            taken += batch
            self._become(self._without(waiting[:taken], keeps_words=keeps_words))

    def _without(self, steps: list[range], *, keeps_words: bool) -> View:
        """Makes every omission afresh, since a step that goes may have carried another's form."""
        request, view, recall = self._request, self.view, self._offers.inputs.recall
        covered = {at for step in steps for at in step}
        gone, wordless = set(steps), set(() if keeps_words else steps)
        standing = []
        for fold in view.folds:
            if fold.result or (fold.shape is Shape.NOTE and covered.isdisjoint(fold.span)):
                standing.append(fold)
                continue
            earlier = [s for s in request.steps(fold.span) if s.stop - 1 in view.removed]
            gone.update(earlier)
            wordless.update(earlier if fold.shape is not Shape.OMITTED else ())
        view = replace(view, folds=tuple(standing))
        runs = forms.runs_of(request, gone)
        unsent = view.removed.union(*runs)
        starts = {step.start for step in wordless}
        folds = (
            forms.omission(request, run, unsent, recall, keeps_words=starts.isdisjoint(run))
            for run in runs
        )
        return with_folds(view, filter(None, folds))

    def _cut_unread(self, goal: float) -> None:
        """Withholds some of what the model asked for, but only if the provider has refused it."""
        offers = self._offers
        unread = [
            o for o in offers.results if o.place.at >= offers.unread_from and offers.may_change(o)
        ]
        total = sum(one.use.tokens for one in unread)
        if not offers.inputs.was_refused or not total:
            return
        share = max(0, 1 - (self.size - goal) / total)
        folds = []
        for one in (one for one in unread if not retention.is_short(one.use)):
            text = one.use.result.text
            back = excerpts.way_back(forms.id_of(one.use), offers.inputs.recall)
            folds.append(
                forms.shortened(one, excerpts.start_and_end(text, int(len(text) * share), back))
            )
        self._become(with_folds(self.view, folds))

    def _become(self, view: View) -> None:
        if view is not self.view and (size := self._offers.size(view, self._earlier)) < self.size:
            self.view, self.size = view, size


def _limit_from_bytes(offers: Offers, view: View, earlier: View) -> float:
    """The tokens that fit in the byte limit, where it is text that passes it."""
    request, limit = offers.request, offers.inputs.byte_limit
    if not limit or request.most_bytes <= limit * COMFORTABLE:
        return inf
    sent = apply(offers.as_sent(view, earlier), request)
    media = sum(p.size for m in sent.messages for p in m.parts if type(p) is Attachment)
    is_text = sent.size_in_bytes - media > limit / 2 and media < limit / 2
    return sent.tokens * (limit - media) / (sent.size_in_bytes - media) if is_text else inf


def _within_bytes(offers: Offers, view: View, earlier: View) -> View:
    """Drops the oldest images and documents from tools, where the request has too many bytes."""
    request, limit = offers.request, offers.inputs.byte_limit
    if not limit or request.most_bytes <= limit * _FULL:
        return view
    size = apply(offers.as_sent(view, earlier), request).size_in_bytes
    if size <= limit * _FULL:
        return view
    shortened = {one.place: one.use.attached for one in offers.results if view.hides(one.place)}
    gone = {id(media) for attached in shortened.values() for media in attached}
    for at, message in enumerate(request.messages):
        is_unread = at > request.last_reply
        for place, media in enumerate(message.tool_media()):
            if (at, place) < view.media_from or at in view.removed or id(media) in gone:
                continue
            # What the model has yet to see goes only for a refusal, and not for headroom.
            if size <= limit * (_FULL if is_unread else _HEADROOM):
                return view
            if is_unread and not offers.inputs.was_refused:
                return view
            size -= media.size
            view = replace(view, media_from=(at, place + 1))
    return view
