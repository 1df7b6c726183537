"""Claude on Google's Vertex AI. The URL names the model and the region."""

import re
from urllib.parse import quote

from turnfold_core.conversation.body import Body
from turnfold_core.formats.base import Api
from turnfold_core.formats.profile import profile_of
from turnfold_core.routes.base import Cloud

_LOCATION = re.compile(r"/locations/([a-z0-9-]+)(?:/|$)")
_GLOBAL = "global"
_MULTI_REGIONS = ("us", "eu")
_REGIONAL_PREMIUM = 1.1


class Vertex(Cloud):
    name = "vertex"
    seller = "google"
    byte_limit = 30_000_000
    hosts = r"(?:[a-z0-9-]+-)?aiplatform(?:\.[a-z]+\.rep)?\.googleapis\.com"
    path_ending = (
        r"/publishers/anthropic/models/(?!count-tokens:)(?P<model>[^/]+):(?:streamR|r)awPredict$"
    )

    def host_for(self, host: str, path: str, signed_region: str | None) -> str:
        return _host(location[1]) if (location := _LOCATION.search(path)) else host

    def url(self, api: Api, base_url: str, model: str) -> str:
        return f"{base_url}/publishers/anthropic/models/{quote(model, safe='@')}:rawPredict"

    def own_body(self, body: Body) -> Body:
        version = {"anthropic_version": "vertex-2023-10-16"}
        return body.without("model", "stream").with_values(version)

    def price_factor(self, base_url: str, model: str) -> float:
        location = _LOCATION.search(base_url)
        has_premium = profile_of(model).has_regional_premium
        return _REGIONAL_PREMIUM if location and location[1] != _GLOBAL and has_premium else 1


def _host(location: str) -> str:
    if location == _GLOBAL:
        return "aiplatform.googleapis.com"
    if location in _MULTI_REGIONS:
        return f"aiplatform.{location}.rep.googleapis.com"
    return f"{location}-aiplatform.googleapis.com"
