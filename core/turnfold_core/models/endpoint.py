"""A model, and how to reach it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from turnfold_core.cache.tariff import Tariff
from turnfold_core.cache.terms import CacheTerms, terms_for
from turnfold_core.formats.base import Api
from turnfold_core.formats.profile import ModelProfile, profile_of
from turnfold_core.formats.request import Request
from turnfold_core.models import catalog
from turnfold_core.models.lessons import Lessons
from turnfold_core.protocol import Prices, Subscription, Usage
from turnfold_core.routes import DIRECT
from turnfold_core.routes.base import Route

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
    route: Route = DIRECT
    posted_url: str = field(default="", repr=False)  # the host's own, whose query may hold a key

    @property
    def profile(self) -> ModelProfile:
        return profile_of(self.model, is_claude=self.route.is_for_claude)

    @property
    def listing(self) -> catalog.Listing:
        """What the catalog knows of the model, at the prices of this route."""
        found = catalog.look_up(self.model, self.route.seller or self.provider or None)
        return (found or catalog.Listing()).times(
            self.route.price_factor(self.base_url, self.model)
        )

    @property
    def byte_limit(self) -> int:
        return self.lessons.byte_limit or self.route.byte_limit or self.api.byte_limit

    @property
    def tariff(self) -> Tariff | None:
        """None where its prices are unknown."""
        return self.listing._replace(prices=self.prices).tariff

    @property
    def subscription(self) -> Subscription | None:
        """The plan whose sign-in the host's request carries in place of a key, if any."""
        header = self.headers.get
        is_oauth = "oauth-2025-04-20" in header("anthropic-beta", "")
        if is_oauth or "sk-ant-oat" in header("authorization", ""):
            return "claude"
        is_chatgpt = "chatgpt-account-id" in self.headers or "codex" in self.api.name
        return "chatgpt" if is_chatgpt else None

    def cache_terms(self, request: Request) -> CacheTerms:
        """At the API's prices."""
        learnt = self.lessons.cache_seconds
        return terms_for(request, self.profile, self.tariff, self.token_ratio, learnt)

    @property
    def token_ratio(self) -> float:
        """The provider's tokens for each of ours."""
        return self.lessons.token_ratio or self.profile.token_ratio

    @property
    def input_limit(self) -> int | None:
        """In the provider's tokens."""
        listed = self.context_window and self.profile.input_limit(self.context_window)
        return min(filter(None, [listed, self.lessons.input_limit]), default=None)

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" if self.provider else self.model

    @property
    def url(self) -> str:
        return self.route.url(self.api, self.base_url, self.model)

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
        if not (tariff := self.tariff) or usage.cost is not None:
            return usage
        return usage.model_copy(update={"cost": tariff.cost(usage)})
