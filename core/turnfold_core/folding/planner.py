"""The pure planner: a request, the view sent before and the inputs go in, and a view comes out.

Whatever the strategy, a view that was sent stays until there is a reason to change it, and a
request fits the provider's limits if any view of it can.
"""

import re
from dataclasses import replace

from turnfold_core.folding import economics, fitting
from turnfold_core.folding.cache_marks import marks_for
from turnfold_core.folding.offers import Offers
from turnfold_core.folding.planner_inputs import FOLDS_REFUSED, MID_TURN, Inputs, Plan
from turnfold_core.folding.rereading import with_rereads
from turnfold_core.folding.strategies import STRATEGIES
from turnfold_core.folding.validity import still_valid, with_unread_whole
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.request import Request
from turnfold_core.handoff.reasons import DISABLED, OFF, PAUSED
from turnfold_core.view.view import View

_OUTPUT_AS_USER = (
    "this agent sends its commands' output as the user's text, which is never folded;"
    " have it use tool calls"
)
_COMMAND = re.compile(r"```\w*(?:sh|shell|command)\n|</(?:execute|function|invoke|tool_|\w+_file)")
_FEWEST_COMMANDS = 2


def plan(request: Request, earlier: View, inputs: Inputs) -> Plan:
    offers, settings = Offers(request, inputs), inputs.settings
    view = still_valid(offers, earlier)
    if inputs.is_side and not inputs.unfolds:
        is_on = settings.enabled and settings.model
        planned = fitting.fit(offers, view, earlier) if is_on else Plan(view)
        return replace(planned, view=offers.as_sent(planned.view, earlier))
    view = with_rereads(offers, with_unread_whole(offers, view))
    planned = _folded(offers, view, earlier)
    if planned.view is not view:  # a read that the host has just pointed to may have gone
        view = with_rereads(offers, planned.view)
    view = offers.as_sent(view, earlier)
    if view.first_change(earlier) is not None:
        view = replace(view, marks=marks_for(offers, view, earlier))
        view = replace(view, balance=economics.balance_after(request, earlier, view, inputs))
    return replace(planned, view=earlier if view is earlier or view == earlier else view)


def _folded(offers: Offers, view: View, earlier: View) -> Plan:
    """Folds what the user's choices call for, and then what the provider's limits demand."""
    request, inputs, settings = offers.request, offers.inputs, offers.inputs.settings
    if inputs.unfolds:
        return Plan(view.unfolded(), FOLDS_REFUSED)
    if not settings.enabled or not settings.model:
        return _unfolded(view, inputs, OFF if settings.enabled else DISABLED)
    if inputs.is_paused:
        is_tight = inputs.limit and request.tokens > inputs.limit * fitting.COMFORTABLE
        chosen = Plan(view, PAUSED) if is_tight else _unfolded(view, inputs, PAUSED)
    elif inputs.only_fits:
        chosen = Plan(view, FOLDS_REFUSED if Edit.FOLDS in view.refused else None)
    else:
        chosen = STRATEGIES[settings.strategy].plan(offers, view)
        if _returns_output_as_user(request):
            chosen = replace(chosen, reason=_OUTPUT_AS_USER)
    return replace(fitting.fit(offers, chosen.view, earlier), reason=chosen.reason)


def _unfolded(view: View, inputs: Inputs, reason: str) -> Plan:
    if inputs.is_mid_turn and view.folds:
        return Plan(view, MID_TURN)
    return Plan(view.unfolded() if view.has_edits else view, reason)


def _returns_output_as_user(request: Request) -> bool:
    """Whether the agent has no tools, and yet its replies hold commands that get answered."""
    if "tools" in request.body.members or not request.between_turns:
        return False
    replies = request.replies[-_FEWEST_COMMANDS:]
    if len(replies) < _FEWEST_COMMANDS or any(message.calls for message in request.messages):
        return False
    pairs = [request[range(at, at + 2)] for at in replies]
    return all(_COMMAND.search(pair[0].text) and "\n" in pair[-1].text.strip() for pair in pairs)
