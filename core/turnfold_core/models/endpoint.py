"""A model, and how to reach it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from turnfold_core.formats import families
from turnfold_core.formats.base import Api
from turnfold_core.models import catalog
from turnfold_core.models.lessons import Lessons
from turnfold_core.protocol import Prices, Usage

# These describe the host's own request, and would be wrong on one of ours.
_NOT_REUSABLE = frozenset(
    {"accept", "accept-encoding", "connection", "expect", "host", "idempotency-key"}
    | {"content-encoding", "content-length", "content-type", "transfer-encoding"}
)


@dataclass(frozen=True)
class Endpoint:
    api: Api
    model: str
    provider: str = ""
    base_url: str = ""  # empty where only the host knows it
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # names in lower case
    context_window: int | None = None
    prices: Prices | None = None
    through_host: bool = False  # reached by the host's `complete`, with its login
    lessons: Lessons = Lessons()  # noqa: RUF009 (frozen)

    @property
    def token_ratio(self) -> float:
        """The provider's tokens for each of ours."""
        return self.lessons.token_ratio or families.token_ratio(self.model)

    @property
    def input_limit(self) -> int | None:
        """In the provider's tokens."""
        listed = self.context_window and families.input_limit(self.model, self.context_window)
        return min(filter(None, [listed, self.lessons.input_limit]), default=None)

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" if self.provider else self.model

    @property
    def url(self) -> str:
        return self.api.url(self.base_url, self.model)

    @property
    def call_headers(self) -> dict[str, str]:
        own = {name: value for name, value in self.headers.items() if name not in _NOT_REUSABLE}
        return {**self.api.headers(None), **own}

    def completed_from(self, known: "Endpoint") -> "Endpoint":
        """Fills in what a target left out. Credentials carry over only to the very same address."""
        if self.api is not known.api or self.provider not in ("", known.provider):
            return self
        base_url = self.base_url or known.base_url
        if base_url != known.base_url:
            return self
        headers = self.headers or known.headers
        return replace(self, provider=known.provider, base_url=base_url, headers=headers)

    def priced(self, usage: Usage) -> Usage:
        if not self.prices or usage.cost is not None:
            return usage
        return usage.model_copy(update={"cost": catalog.cost(usage, self.prices)})
