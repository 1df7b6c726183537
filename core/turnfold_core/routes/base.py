"""What a route decides."""

import re
from collections.abc import Mapping

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.anthropic import Anthropic
from turnfold_core.formats.base import Api
from turnfold_core.formats.replies import events_of


class Route:
    """The direct route, from which each cloud departs."""

    name = ""
    seller: str | None = None  # whose prices and windows apply, by its id in the catalog
    byte_limit: int | None = None  # of a request, where it is not the format's
    is_for_claude = False  # whatever the model's name, which may be a deployment's or an ARN

    def url(self, api: Api, base_url: str, model: str) -> str:
        """Where to ask for a reply. Where streaming has a URL of its own, this is the other."""
        return api.url(base_url, model)

    def own_body(self, body: Body) -> Body:
        """Adapts a body that turnfold wrote in the plain format."""
        return body

    def with_headers(
        self, body: Body, added: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[Body, dict[str, str]]:
        """The body and the headers to set, for a request that needs more than its `own` headers."""
        return body, dict(added)

    def events(self, reply: str | Json | list[Json]) -> list[Json]:
        """The format's own events in a reply."""
        return events_of(reply)

    def price_factor(self, base_url: str, model: str) -> float:
        """What the seller's listed prices are multiplied by."""
        return 1


class Cloud(Route):
    api = Anthropic.name
    is_for_claude = True
    path_ending = Anthropic.path_ending  # what precedes the match is the base URL
    hosts: str  # a pattern for the cloud's own

    def owns(self, host: str) -> bool:
        return bool(re.fullmatch(self.hosts, host))

    def may_serve(self, host: str) -> bool:
        """A path that only this route has is known at any host."""
        return self.path_ending != Anthropic.path_ending or self.owns(host)

    def host_for(self, host: str, path: str, signed_region: str | None) -> str:
        """Which of its own hosts takes a request that was addressed to `host`."""
        return host
