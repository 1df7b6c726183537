"""The line with which `turnfold run` ends: what the run saved, or why nothing."""

from collections.abc import Sequence
from contextlib import closing

from turnfold.service.visits import Visit
from turnfold_core.protocol import Bill, UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import printable
from turnfold_core.store import Store
from turnfold_core.store.calls import Totals
from turnfold_core.usage import money
from turnfold_core.usage.status_line import short_count


def closing_line(visits: Sequence[Visit], since: float) -> str:
    """Sums up the visited sessions' requests from `since`, in seconds since the epoch."""
    if not visits:
        return "turnfold: nothing was folded, since no request was part of a conversation."
    try:
        said = _summary(visits, since)
    except UserError as error:
        said = f"the saving is unknown: {error}"
    return printable(f"turnfold: {said}.")


def _summary(visits: Sequence[Visit], since: float) -> str:
    store = Store(paths.store(), str(visits[0].project), lambda _: None, read_only=True)
    wanted = {(str(visit.project), visit.session_id) for visit in visits}
    with closing(store.database):
        spending = [one for one in store.calls.since(since) if one[:2] in wanted]
        totals, bill = money.totals_of(spending), money.bill_of(spending)
        if totals.tokens_saved or (bill and round(totals.saved, 4)):
            return _saving(totals, bill)
        here = (store.sessions.figures(visit.session_id) for visit in visits)
        reason = next((figures.reason for figures in here if figures.reason), None)
    if not totals.requests:
        return "nothing was saved, since the provider answered no request"
    return f"nothing was folded{f' ({reason})' if reason else ''}"


def _saving(totals: Totals, bill: Bill | None) -> str:
    requests = f"{totals.requests:,} {'request' if totals.requests == 1 else 'requests'}"
    more_or_fewer = "fewer" if totals.tokens_saved >= 0 else "more"
    tokens = f"{short_count(abs(totals.tokens_saved))} {more_or_fewer} tokens in {requests}"
    if not bill or not bill.before:
        return f"{tokens}; `turnfold savings` has more"
    if bill.subscription == "claude":
        return f"{tokens}; on a Claude subscription that is room, and hardly more usage"
    return f"{bill.text} ({abs(bill.after / bill.before - 1):.0%} of the input bill), {tokens}"
