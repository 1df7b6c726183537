"""The strategies, which decide what to fold and when.

To add one, write a module with what `Strategy` names, list it in `STRATEGIES`, and add its name to
`protocol.Strategy`. It need not mind the provider's limits, which the planner sees to afterwards.
"""

from typing import Protocol

from turnfold_core.folding.offers import Offers
from turnfold_core.folding.planner_inputs import Plan
from turnfold_core.folding.strategies import adaptive, turns
from turnfold_core.formats.request import Request
from turnfold_core.settings.schema import CompressSettings
from turnfold_core.view.view import View


class Strategy(Protocol):
    IS_PREDICTABLE: bool  # whether the next request's view is known when a turn ends

    def spans_for_model(
        self, request: Request, view: View, settings: CompressSettings
    ) -> list[range]:
        """Those that a compression model should write notes for."""

    def plan(self, offers: Offers, view: View) -> Plan:
        """`view` itself with a reason, or one that folds more."""


STRATEGIES: dict[str, Strategy] = {"adaptive": adaptive, "turns": turns}
