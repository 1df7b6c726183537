"""The pure planner: conversation, earlier view, forms, prices and time in; view and jobs out.

Whatever the strategy, it keeps two rules. A view that was sent is extended, not redone.
Where reasoning is bound to its history, the view changes only between turns.
"""

from dataclasses import replace

from turnfold_core.conversation.conversation import Conversation
from turnfold_core.folding import adaptive, turns
from turnfold_core.folding.situation import MID_TURN, Plan, Situation
from turnfold_core.handoff.reasons import DISABLED, OFF
from turnfold_core.view.view import View


def plan(conversation: Conversation, earlier: View, situation: Situation) -> Plan:
    settings = situation.settings
    start = _still_valid(earlier, conversation)
    if not settings.enabled or not settings.model:
        unfolded = replace(start, folds=())
        wanted = Plan(unfolded, reason=OFF if settings.enabled else DISABLED)
    else:
        strategy = adaptive if settings.strategy == "adaptive" else turns
        wanted = strategy.plan(conversation, start, situation)
    view = wanted.view
    if view.folds and view.recall != situation.recall:
        view = replace(view, recall=situation.recall)
    if (first_change := view.first_change(earlier)) is None:
        return replace(wanted, view=earlier)
    if situation.must_wait and start is earlier and not wanted.is_urgent:
        return replace(wanted, view=earlier, reason=MID_TURN)
    changed = range(first_change, len(conversation.messages))
    return replace(wanted, view=view.with_stale(changed))


def _still_valid(view: View, conversation: Conversation) -> View:
    """Without any fold whose call has since been answered from outside it."""
    cuts = set(conversation.cuts) if view.folds else ()
    folds = tuple(f for f in view.folds if f.span.start in cuts and f.span.stop in cuts)
    return view if len(folds) == len(view.folds) else replace(view, folds=folds)
