"""Makes a view smaller than any strategy would, for when a request must fit."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from turnfold_core.folding import excerpts, forms, retention
from turnfold_core.folding.offers import Offer, Offers, with_folds
from turnfold_core.formats.edits import Edit
from turnfold_core.view.results import Located, located, located_in
from turnfold_core.view.view import Shape, View

RECENT_REPLIES = 5  # whose results go only past the limit itself


class Squeeze:
    """A view that is made smaller stage by stage, each taking the oldest things first."""

    def __init__(self, offers: Offers, view: View, earlier: View) -> None:
        self._offers, self._request, self._earlier = offers, offers.request, earlier
        self.view, self.size = view, offers.size(view, earlier)
        self._recent = min(self._request.replies[-RECENT_REPLIES:], default=0)
        turn = self._request.turns[-1]
        self._reread = {place for place in view.rereads if place.at in turn}

    @property
    def settled(self) -> int:
        """The size without the recent steps, which a gentle squeeze leaves alone."""
        return self.size - self._request.size(range(self._recent, len(self._request.messages)))

    def gently(self, goal: float) -> None:
        """Shortens old results, then leaves out their steps: lookups first, and failures last."""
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
        """Takes recent results, old replies and prose, in turn, until `full` is not passed."""
        offers, request = self._offers, self._request
        stages: tuple[Callable[[], None], ...] = (
            lambda: self._shorten(goal, lambda one: not offers.stays(one)),
            lambda: self._omit(goal, self._steps(lambda one: not offers.needs_its_step(one))),
            lambda: self.omit_old_replies(goal),
            lambda: self._shorten(goal, lambda one: True),
            lambda: self._omit(goal, self._talk(request.turns, all_steps=True), keeps_words=False),
            lambda: self._cut_unread(goal),
        )
        for stage in stages:
            if self.size > full:
                stage()

    def omit_old_replies(self, goal: float) -> None:
        """Leaves out the assistant's part of old turns, but for the steps with what lasts."""
        request = self._request
        old = [t for t in request.turns[:-2] if t.stop <= self._recent or not located(request, t)]
        self._omit(goal, self._talk(old), keeps_words=False)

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
            results = located_in(self._request, step)
            if all_steps or not any(map(self._offers.needs_its_step, results)):
                yield step

    def _omit(self, goal: float, steps: Iterable[range], *, keeps_words: bool = True) -> None:
        """Leaves out more and more of `steps`. What that gains is known only once it is done."""
        if self.size <= goal:
            return
        done = self.view.removed if keeps_words else ()
        waiting = [s for s in steps if s.stop - 1 not in done and self._offers.is_removable(s)]
        most_gained = [0, *accumulate(map(self._request.size, waiting))]
        taken, batch = 0, max(1, len(waiting) // 8)
        while self.size > goal and taken < len(waiting):
            enough = bisect_left(most_gained, most_gained[taken] + self.size - goal)
            taken = max(taken + batch, enough)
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
