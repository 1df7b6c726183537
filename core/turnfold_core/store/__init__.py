"""What outlives a process, in one SQLite file that sidecars share. No key is ever stored.

Each table has a small class here, and nearly every row belongs to a session, so forgetting one is a
cascade. They all go through `database`, which keeps a busy or broken file from hurting a request.
The bill is the rows of `calls`, and `scope` says which sessions a query covers.
`upkeep` indexes originals and runs `expiry` in the background. `migrations` is the file's format.
"""

from collections.abc import Callable
from pathlib import Path

from turnfold_core.store.calls import Calls
from turnfold_core.store.checkpoints import StoredCheckpoints
from turnfold_core.store.database import Database
from turnfold_core.store.lessons import StoredLessons
from turnfold_core.store.originals import Originals
from turnfold_core.store.past_requests import PastRequests
from turnfold_core.store.pauses import Pauses
from turnfold_core.store.sessions import Sessions
from turnfold_core.store.traces import Traces
from turnfold_core.store.views import Views


class Store:
    """With no path, everything stays in memory."""

    def __init__(
        self,
        path: Path | None,
        project: str,
        warn: Callable[[str], None],
        *,
        read_only: bool = False,
        on_loop: bool = False,
    ) -> None:
        self.database = Database(path, project, warn, read_only=read_only, on_loop=on_loop)
        self.sessions = Sessions(self.database)
        self.calls = Calls(self.database)
        self.past_requests = PastRequests(self.database)
        self.pauses = Pauses(self.database)
        self.lessons = StoredLessons(self.database)
        self.views = Views(self.database)
        self.originals = Originals(self.database)
        self.checkpoints = StoredCheckpoints(self.database)
        self.traces = Traces(self.database)
