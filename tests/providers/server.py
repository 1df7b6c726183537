"""One loopback server that speaks every format."""

import contextlib
import socket
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import responses as phrases
from http.server import ThreadingHTTPServer
from typing import Any, Self

from . import anthropic, chat, gemini, prompt, responses
from .formats import FORMATS, identify, judge
from .model import Failure, Json, Refused, Reply, Request, Rules, Usage
from .wire import Connection


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, provider: "Provider") -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.provider = provider
        self.sockets: list[socket.socket] = []
        self.errors: list[BaseException] = []

    def process_request(self, request: Any, client_address: Any) -> None:
        self.sockets.append(request)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):
            self.errors.append(error)


@dataclass(kw_only=True, eq=False)
class Provider(Rules):
    """A strict provider on loopback. Every setting can be changed while it runs.

    An exception in `respond` or in a route is raised again when the `with` block ends.
    """

    api_key: str | None = None
    models: list[str | Json] = field(default_factory=lambda: ["mock"])
    longest_page: int = 1000  # of Anthropic's and Google's model lists
    headers: dict[str, str] = field(default_factory=dict)
    routes: dict[tuple[str, str], Callable[[Request], Any]] = field(default_factory=dict)
    respond: Callable[[Request], Reply | Failure] = lambda request: Reply()
    requests: list[Request] = field(default_factory=list, init=False, repr=False)
    cache: prompt.Cache = field(default_factory=prompt.Cache, init=False, repr=False)
    _script: deque[Reply | Failure] = field(default_factory=deque, init=False)

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        for connection in self._server.sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()
        if self._server.errors:
            raise self._server.errors[0]

    @property
    def refusals(self) -> list[str]:
        return [request.refusal for request in self.requests if request.refusal]

    @property
    def model_requests(self) -> list[Request]:
        return [request for request in self.requests if request.api]

    def base_url(self, api: str) -> str:
        """The base URL that this API's usual clients are given."""
        suffix = {"openai-completions": "/v1", "openai-responses": "/v1"}
        return self.url + {**suffix, "google-generative-ai": "/v1beta"}.get(api, "")

    def script(self, *answers: Reply | Failure) -> None:
        """Queue answers to use before `respond`. A refused request uses none."""
        self._script.extend(answers)

    def invalidate_compactions(self) -> None:
        """Refuse every compaction blob and block made so far, as another account would."""
        self.account = uuid.uuid4().hex

    def wait_for(self, condition: Callable[[], Any], timeout: float = 10) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"Still waiting after {len(self.requests)} requests")
            time.sleep(0.005)

    def serve(self, request: Request, connection: Connection) -> None:
        if request.method == "POST":
            request.api, request.model = identify(request.path, request.body)
        self.requests.append(request)
        if route := self.routes.get((request.method, request.path)):
            result = route(request)
            result = result if isinstance(result, Failure) else Failure(200, result)
            body = b"" if result.body is None else result.body
            connection.send(result.status, body, result.headers)
        elif not request.api and not request.path.endswith(("/v1/models", "/v1beta/models")):
            status = 426 if "upgrade" in request.headers else 404
            connection.send(status, chat.error(status, phrases[status]))
        elif refused := self._judge(request):
            request.refusal = refused.message
            body = _format(request).error(refused.status, refused.message, refused.code)
            connection.send(refused.status, refused.body or body)
        elif request.api:
            self._answer(request, connection)
        else:
            connection.send(200, self._listing(request))

    def _judge(self, request: Request) -> Refused | None:
        keys = [request.headers.get(name) for name in ("x-api-key", "x-goog-api-key")]
        keys += [request.query.get("key")]
        bearer = request.headers.get("authorization") == f"Bearer {self.api_key}"
        if self.api_key and not bearer and self.api_key not in keys:
            return Refused("Incorrect API key provided.", "invalid_api_key", 401)
        if not request.api:
            return None
        if request.api == "anthropic-messages" and "anthropic-version" not in request.headers:
            return Refused("anthropic-version: header is required")
        if isinstance(request.body, dict) and not request.model:
            return Refused("Missing required parameter: 'model'.")
        return judge(request, self, llama="llama.cpp" in self.headers.values())

    def _answer(self, request: Request, connection: Connection) -> None:
        form = _format(request)
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.respond(request)
        if isinstance(reply, Failure):
            body = phrases.get(reply.status, "Overloaded") if reply.body is None else reply.body
            body = form.error(reply.status, body) if isinstance(body, str) else body
            connection.send(reply.status, body, reply.headers)
            return
        connection.pause(reply.delay)
        usage = request.usage = reply.usage or self._usage(request, reply)
        whole = form.answer(request, self, reply, usage, uuid.uuid4().hex[:12])
        if request.streamed:
            connection.stream(list(form.stream(request, reply, whole)), reply)
        elif reply.failed and whole.get("object") != "response":
            connection.send(500, form.error(500, "The model failed."))
        else:
            connection.send(200, whole, reply=reply)

    def _usage(self, request: Request, reply: Reply) -> Usage:
        misses = self.clearing == "miss-cache" and request.applied_edits
        blocks = prompt.read(request.api, request.seen, self)
        cached = self.cache.use(request, blocks, read=not misses)
        return Usage(request.tokens, len(reply.text + reply.reasoning) // 4 + 1, *cached)

    def _listing(self, request: Request) -> Json:
        models = [{"id": model} if isinstance(model, str) else model for model in self.models]
        if _format(request) is gemini:
            methods = {"supportedGenerationMethods": ["generateContent"]}
            named = [{"name": f"models/{m.get('id')}", **methods, **m} for m in models]
            start = int(request.query.get("pageToken", 0))
            end = start + min(int(request.query.get("pageSize", 50)), self.longest_page)
            more = {"nextPageToken": str(end)} if end < len(named) else {}
            return {"models": named[start:end], **more}
        common = {"object": "model", "type": "model", "created": 1, "owned_by": "loopback"}
        data = [common | model for model in models]
        if _format(request) is not anthropic:
            return {"object": "list", "data": data}
        ids = [model["id"] for model in data]
        start = ids.index(request.query["after_id"]) + 1 if "after_id" in request.query else 0
        end = start + min(int(request.query.get("limit", 20)), self.longest_page)
        page = data[start:end]
        return {"data": page, "has_more": end < len(data), "last_id": page and page[-1]["id"]}


def _format(request: Request) -> Any:
    if request.api:
        return FORMATS[request.api]
    if "/v1beta/" in request.path:
        return gemini
    return anthropic if "anthropic-version" in request.headers else responses
