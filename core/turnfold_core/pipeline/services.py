"""What every feature is handed."""

from collections.abc import Callable
from dataclasses import dataclass

from turnfold_core.models.caller import Caller
from turnfold_core.models.http import Http
from turnfold_core.models.registry import Registry
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.host import Host
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.store import Store


@dataclass(frozen=True)
class Services:
    settings: LayeredSettings
    store: Store
    host: Host
    background: Background
    http: Http
    registry: Registry
    caller: Caller
    announce: Callable[
        [str | None], None
    ]  # a session's status, or with none the project's, may have changed
