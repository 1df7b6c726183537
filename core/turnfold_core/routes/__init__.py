"""How a wire format reaches a provider. One module per route.

A format says what a request's JSON means. A route says the rest: the URL, where the model is
named, how the reply streams, who sends the bill and how large a request may be. Most requests take
the direct route, which leaves all of that to the format. The clouds carry Anthropic's Messages,
each in a way of its own.

Keys and bearer tokens pass through untouched. An AWS signature covers the host and the body, so a
request that is redirected or edited must be signed again: `sigv4` does that, with the key that
`aws_login` finds.
"""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from turnfold_core.formats import APIS
from turnfold_core.routes.base import Cloud, Route
from turnfold_core.routes.bedrock import Bedrock
from turnfold_core.routes.converse import Converse
from turnfold_core.routes.foundry import Foundry
from turnfold_core.routes.mantle import Mantle
from turnfold_core.routes.vertex import Vertex

DIRECT = Route()
CLOUDS: dict[str, Cloud] = {
    route.name: route
    for route in (
        Bedrock(),
        Converse(),
        Foundry(),
        Mantle(),
        Vertex(),
    )
}


class ModelAddress(NamedTuple):
    api: str
    base_url: str
    model: str | None  # where the URL names it
    route: Route


def recognise(url: str, provider: str | None = None) -> ModelAddress | None:
    """What a URL says of the request that is posted to it. None unless it asks for a reply.

    Behind a gateway, only `provider` tells apart the routes that keep their format's own path.
    """
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2]
    clouds = [one for one in CLOUDS.values() if one.name == provider or one.may_serve(host)]
    endings = [
        *((cloud.path_ending, cloud.api, cloud) for cloud in clouds),
        *((api.path_ending, api.name, DIRECT) for api in APIS.values()),
    ]
    for ending, api, route in endings:
        if found := re.search(ending, unquote(parts.path)):
            base_url = f"{parts.scheme}://{host}{found.string[: found.start()]}"
            return ModelAddress(api, base_url, found.groupdict().get("model"), route)
    return None


def host_for(host: str, path: str, signed_region: str | None) -> str:
    """The host to which a client would have sent a request, had it no base URL.

    A base URL is one address, while a cloud has one for each region and a client may use several.
    Any host but a cloud's own is a gateway, which takes them all.
    """
    for cloud in CLOUDS.values():
        if cloud.owns(host):
            return cloud.host_for(host, path, signed_region)
    return host
