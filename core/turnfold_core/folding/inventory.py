"""One request's tool results, and what must stay of each, given all the others."""

from functools import cached_property

from turnfold_core.conversation.message import Role, awaits_result
from turnfold_core.folding import forms, retention
from turnfold_core.folding.planner_inputs import Inputs
from turnfold_core.formats.request import Request
from turnfold_core.view.results import Located, last_step, located, located_in
from turnfold_core.view.view import Place, View


class Inventory:
    """It keeps only what is slow to work out."""

    def __init__(self, request: Request, inputs: Inputs) -> None:
        self.request, self.inputs = request, inputs

    @cached_property
    def results(self) -> list[Located]:
        return located(self.request, range(len(self.request.messages)))

    @cached_property
    def unread_from(self) -> int:
        """Where the reply begins whose results the model has not seen yet."""
        request = self.request
        return len(request.messages) if request.between_turns else last_step(request).start

    def whole(self, view: View) -> list[Located]:
        """The long results that the model has read, still sees whole, and may lose."""
        return [
            one
            for one in self.results
            if one.place.at < self.unread_from
            and not retention.is_short(one.use)
            and not view.hides(one.place)
            and self.may_change(one)
        ]

    def may_change(self, one: Located) -> bool:
        is_fixed = self.request.messages[one.place.at].pinned or not one.use.is_editable
        return not is_fixed and not retention.is_pinned(one.use, self.inputs.settings.keep)

    def stays(self, one: Located) -> bool:
        """Whether it goes only when the window demands it. An older copy of anything may go."""
        return retention.is_lasting(one.use) and one.place not in self._repeated

    def needs_its_step(self, one: Located) -> bool:
        """Whether the call or some of its result stays, so that the step cannot go whole."""
        use = one.use
        has_passages = retention.lasting_parts(use) and one.place not in self._repeated
        has_rules = use.appended_at < len(use.result.text) and self._is_first_appended(one)
        is_needed = has_passages or has_rules or use.is_running or retention.writes_prose(use)
        return bool(is_needed) or self.stays(one)

    def short_form(self, one: Located) -> tuple[str, int]:
        """What a host has added to many results, such as a folder's rules, stays in the first."""
        repeated = self._repeated.get(one.place, frozenset())
        return forms.short_form(one.use, self.inputs.recall, self._is_first_appended(one), repeated)

    def kept_of(self, one: Located) -> str:
        """What must stay of a result that cannot stay where it is."""
        is_whole = retention.is_short(one.use) or self.stays(one) or not self.may_change(one)
        return one.use.result.text if is_whole else self.short_form(one)[0]

    @cached_property
    def anchor(self) -> Place | None:
        """The newest result. No reasoning is bound to it yet, so text can be added to it."""
        unread = [one for one in self.results[-1:] if one.place.at >= self.unread_from]
        return next((one.place for one in unread if one.use.is_editable), None)

    def is_removable(self, step: range) -> bool:
        """Whether a step is the assistant's alone, has been read, and holds nothing pinned."""
        messages, keep = self.request[step], self.inputs.settings.keep
        is_users = any(message.user_tokens and not message.is_tool_media for message in messages)
        if is_users or step.stop > self.unread_from or any(m.pinned for m in messages):
            return False
        if awaits_result(messages):
            return False
        results = located_in(self.request, step) if keep else ()
        is_kept = any(retention.is_pinned(one.use, keep) for one in results)
        return not is_kept and any(message.role is Role.ASSISTANT for message in messages)

    def _is_first_appended(self, one: Located) -> bool:
        appended = one.use.result.text[one.use.appended_at :]
        return not appended or self._first_appended[appended] == one.place

    @cached_property
    def _repeated(self) -> dict[Place, frozenset[str]]:
        """For each older copy of a document, the lines of it that later results hold too."""
        repeated, later = {}, set[str]()
        for place, _, use in reversed(self.results):
            if lines := retention.lasting_lines(use):
                if 2 * len(again := lines.intersection(later)) > len(lines):
                    repeated[place] = again
                later |= lines
        return repeated

    @cached_property
    def _first_appended(self) -> dict[str, Place]:
        newest_first = reversed(self.results)
        return {one.use.result.text[one.use.appended_at :]: one.place for one in newest_first}
