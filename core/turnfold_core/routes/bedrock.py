"""Amazon Bedrock's InvokeModel. The URL names the model, and the body holds the betas."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.base import Api
from turnfold_core.formats.replies import events_of
from turnfold_core.routes.base import Cloud

_BETAS = "anthropic-beta"
_CONTROL_PATHS = ("/inference-profiles", "/foundation-models")
# Each frame of the stream is binary but for its JSON, which holds one event in base64. Hosts
# report a reply as text, so the frames' lengths and checksums do not survive to be read.
_EVENT = re.compile(r'"bytes"\s*:\s*("[^"]*")')


class Bedrock(Cloud):
    name = "bedrock"
    seller = "aws"
    byte_limit = 20_000_000
    hosts = r"bedrock-runtime\.[a-z0-9-]+\.amazonaws\.com"
    # Other makers' models take other bodies here. An ARN may stand for any model.
    path_ending = r"/model/(?P<model>arn:.+|[^/]*anthropic\..+)/invoke(?:-with-response-stream)?$"

    def host_for(self, host: str, path: str, signed_region: str | None) -> str:
        service = "bedrock" if path.startswith(_CONTROL_PATHS) else "bedrock-runtime"
        return f"{service}.{signed_region or host.split('.')[1]}.amazonaws.com"

    def url(self, api: Api, base_url: str, model: str) -> str:
        return f"{base_url}/model/{quote(model, safe=':')}/invoke"

    def own_body(self, body: Body) -> Body:
        version = {"anthropic_version": "bedrock-2023-05-31"}
        return body.without("model", "stream").with_values(version)

    def with_headers(
        self, body: Body, added: Mapping[str, str], own: Mapping[str, str]
    ) -> tuple[Body, dict[str, str]]:
        """The host's own header stays out of the body, where an unknown beta is refused."""
        listed = body.get("anthropic_beta") or []
        known = {*listed, *_betas(own)}
        if new := [beta for beta in _betas(added) if beta not in known]:
            body = body.with_values({"anthropic_beta": [*listed, *new]})
        return body, {name: value for name, value in added.items() if name != _BETAS}

    def events(self, reply: str | Json | list[Json]) -> list[Json]:
        if not isinstance(reply, str) or not reply.startswith("\0"):  # as a frame's length does
            return events_of(reply)
        events: list[Json] = []
        with suppress(ValueError):
            for payload in _EVENT.findall(reply):
                events.append(jsontext.decode(b64decode(jsontext.decode(payload))))
        return events


def _betas(headers: Mapping[str, str]) -> list[str]:
    return headers.get(_BETAS, "").replace(",", " ").split()
