"""A provider whose cache expires, and which takes requests that only renew it."""

import time

from .model import Refused, Reply, Request, Usage
from .server import Provider
from .wire import Connection


def is_keep_alive(request: Request) -> bool:
    options = request.body.get("prompt_cache_options") or {}
    return request.body.get("max_tokens") == 0 or options.get("prewarm") is True


class Expiring(Provider):
    """For one conversation. List it before a cloud's class to give that cloud the same cache."""

    lifetime = 300  # seconds from the start of the last request
    _used_at = 0.0

    @property
    def keep_alives(self) -> list[Request]:
        return [request for request in self.model_requests if is_keep_alive(request)]

    def _judge(self, request: Request) -> Refused | None:
        body = request.body if request.api else {}
        if body.get("max_tokens") == 0 and (
            body.get("stream")
            or (body.get("thinking") or {}).get("type") == "enabled"
            or (body.get("tool_choice") or {}).get("type") in ("any", "tool")
            or "format" in (body.get("output_config") or {})
            or "compaction" in body
        ):
            return Refused("max_tokens: 0 cannot be used with this request")
        return super()._judge(request)

    def _answer(self, request: Request, connection: Connection) -> None:
        if time.time() - self._used_at >= self.lifetime:
            self.cache.clear()
        self._used_at = time.time()
        if is_keep_alive(request) and not self._script:
            self.script(Reply("", stop="length"))
        super()._answer(request, connection)

    def _usage(self, request: Request, reply: Reply) -> Usage:
        usage = super()._usage(request, reply)
        output = usage.output if reply.text or not is_keep_alive(request) else 0
        written = usage.cache_write
        if request.api == "openai-responses":  # from GPT-5.6, it bills what it writes
            written = usage.input - usage.cache_read
        return Usage(usage.input, output, usage.cache_read, written)
