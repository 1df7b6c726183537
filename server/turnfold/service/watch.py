"""Brings a service back if its keeper and its proxy are both killed in mid-session."""

import threading
import time
from contextlib import suppress

from turnfold.service.control import Service

_LOOK_SECONDS = 0.2


def watch(service: Service) -> None:
    """For as long as this process lives. Call it from one that lives as long as the agent."""

    def look() -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with suppress(OSError):
                if (plan := service.plan()) and not plan.has_lost_its_owner():
                    service.start(plan)

    threading.Thread(target=look, daemon=True).start()
