"""What every feature is handed."""

from collections.abc import Callable
from dataclasses import dataclass

from turnfold_core.models.caller import ModelCaller
from turnfold_core.models.http import Http
from turnfold_core.models.registry import Registry
from turnfold_core.runtime.background import Background
from turnfold_core.runtime.callbacks import Callbacks
from turnfold_core.settings.layers import LayeredSettings
from turnfold_core.store import Store


@dataclass(frozen=True)
class Services:
    settings: LayeredSettings
    store: Store
    callbacks: Callbacks
    background: Background
    http: Http
    registry: Registry
    caller: ModelCaller
    # Says that a session's status, or without an id the project's, may have changed.
    announce: Callable[[str | None], None]
