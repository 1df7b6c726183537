"""What the engine can say to whoever runs it."""

from turnfold_core.protocol import (
    CompleteParams,
    CompleteResult,
    EntryAddedParams,
    Status,
    UserError,
)
from turnfold_core.runtime.log import log


class Callbacks:
    """Logs messages and ignores the rest. The ways in override what they can pass on."""

    def inform(self, text: str) -> None:
        log.info("%s", text)

    def warn(self, text: str) -> None:
        log.warning("%s", text)

    def status_changed(self, status: Status) -> None:
        pass

    def entry_added(self, entry: EntryAddedParams) -> None:
        pass

    async def complete(self, call: CompleteParams) -> CompleteResult:
        raise UserError("the host does not make model calls")
