"""The clouds that serve Claude. Each checks its login and the shape of the body."""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, field

from . import sigv4
from .model import Json, Refused, Reply, Request, encode
from .server import Provider
from .wire import Connection

REGION = "us-west-2"
KEY_ID, SECRET, TOKEN = "AKIADUMMY", "dummy-secret", "dummy-token"
# With these, no SDK asks a metadata server for a login.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}
AWS_LOGIN = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


@dataclass(kw_only=True, eq=False)
class Cloud(Provider):
    """`requests` hold what was asked in the terms of plain Messages, with the bytes as sent."""

    base_path = ""

    @property
    def address(self) -> str:
        return self.url + self.base_path

    def serve(self, request: Request, connection: Connection) -> None:
        try:
            if request.path.endswith("/props"):  # the engine asks whether this is llama-server
                return connection.send(404, "")
            self._authenticate(request, connection.path)
            if request.method == "POST":
                self._translate(request)
        except Refused as refused:
            request.refusal = refused.message
            self.requests.append(request)
            return connection.send(refused.status, {"message": refused.message})
        return self._serve_admitted(request, connection)

    def _serve_admitted(self, request: Request, connection: Connection) -> None:
        super().serve(request, connection)

    def _authenticate(self, request: Request, target: str) -> None:
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            raise Refused("The request has no valid credential.", status=401)

    def _translate(self, request: Request) -> None:
        if request.path != f"{self.base_path}/v1/messages":
            raise Refused("Not found", status=404)
        _forbid(request.body, "anthropic_version", "anthropic_beta")


@dataclass(kw_only=True, eq=False)
class Aws(Cloud):
    keys: dict[str, sigv4.Key] = field(default_factory=lambda: {KEY_ID: sigv4.Key(SECRET)})
    signers: list[str] = field(default_factory=list)  # the key of each request that was signed
    max_bytes: int | None = 20_000_000
    service = ""

    def _authenticate(self, request: Request, target: str) -> None:
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            self.signers.append(sigv4.signer_of(request, target, self.keys, REGION, self.service))


@dataclass(kw_only=True, eq=False)
class Bedrock(Aws):
    streams: list[bytes] = field(default_factory=list)  # as they were sent
    service = "bedrock"

    def _translate(self, request: Request) -> None:
        if not (found := re.fullmatch(r"/model/(.+)/invoke(-with-response-stream)?", request.path)):
            raise Refused("Not found", status=404)
        _forbid(request.body, "model", "stream")
        _take_version(request, "bedrock-2023-05-31")
        request.headers["anthropic-beta"] = ",".join(request.body.pop("anthropic_beta", []))
        request.body |= {"model": found[1], "stream": bool(found[2])}
        request.path = "/v1/messages"

    def _serve_admitted(self, request: Request, connection: Connection) -> None:
        if request.path == "/inference-profiles":
            self.requests.append(request)
            return connection.send(200, {"inferenceProfileSummaries": []})
        return super()._serve_admitted(request, _BedrockConnection(connection, self.streams))


class _BedrockConnection:
    """Answers with Bedrock's errors and its binary event stream."""

    def __init__(self, connection: Connection, streams: list[bytes]) -> None:
        self._connection, self._streams = connection, streams
        self.pause = connection.pause

    def send(self, status: int, body: Json, *arguments: object, **options: object) -> None:
        is_error = isinstance(body, dict) and body.get("type") == "error"
        body = {"message": body["error"]["message"]} if is_error else body
        self._connection.send(status, body, *arguments, **options)

    def stream(self, events: list[str], reply: Reply) -> None:
        payloads = [json.loads(event.partition("data: ")[2]) for event in events]
        frames = [_frame(payload) for payload in payloads if payload["type"] != "ping"]
        self._streams.append(stream := b"".join(frames))
        kind = {"content-type": "application/vnd.amazon.eventstream"}
        self._connection.send(200, stream, kind, reply)


class Mantle(Aws):
    base_path = "/anthropic"
    service = "bedrock-mantle"


@dataclass(kw_only=True, eq=False)
class Vertex(Cloud):
    max_bytes: int | None = 30_000_000
    base_path = "/v1"

    def _translate(self, request: Request) -> None:
        path = r"/v1/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/(.+):(\w+)"
        found = re.fullmatch(path, request.path)
        if not found or found[2] not in ("rawPredict", "streamRawPredict"):
            raise Refused("Not found", status=404)
        _forbid(request.body, "model", "anthropic_beta")
        _take_version(request, "vertex-2023-10-16")
        request.body["model"], request.path = found[1], "/v1/messages"


class Foundry(Cloud):
    base_path = "/anthropic"

    def _authenticate(self, request: Request, target: str) -> None:
        if request.headers.get("x-api-key") != TOKEN:
            super()._authenticate(request, target)


def _forbid(body: Json, *names: str) -> None:
    if extra := next((name for name in names if name in body), None):
        raise Refused(f"{extra}: Extra inputs are not permitted")


def _take_version(request: Request, version: str) -> None:
    """The cloud's own first version, or the one that Anthropic's SDK now sends to all."""
    if (given := request.body.pop("anthropic_version", None)) not in (version, "2026-10-21"):
        raise Refused(f"anthropic_version: Input should be '{version}'")
    request.headers["anthropic-version"] = "2023-06-01" if given == version else given


def _frame(event: Json) -> bytes:
    """Two lengths and their checksum, the headers, the payload, and a checksum of it all."""
    named = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = encode({"bytes": base64.b64encode(encode(event)).decode(), "p": "abcdefgh"})
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
