"""A provider's reply in neutral terms, and the event streams that carry one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import Usage

FINISHED = "stop"
CUT_OFF = "the stream ended early"

_HOSTED_TOOL = re.compile(
    r"server_tool_use|\w+_tool_result|(?:\w+_search|code_interpreter|mcp)_call"
)
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Reply:
    items: list[Json] = field(default_factory=list)  # as they would stand in the history
    stop: str = CUT_OFF  # FINISHED, or why the reply is not whole
    usage: Usage = field(default_factory=Usage)
    timings: Json | None = None  # llama.cpp's
    cleared_results: int = 0  # how many tool results the provider says that it cleared

    @property
    def ran_tools(self) -> bool:
        """Whether the provider ran tools itself, so that its usage adds up several passes."""
        blocks = [b for i in self.items for b in (i, *(i.get("content") or ())) if type(b) is dict]
        return any(_HOSTED_TOOL.fullmatch(str(block.get("type"))) for block in blocks)


def asks_for_no_reply(body: Body) -> bool:
    """Whether a request allows one token of output at most, as one that only warms a cache does."""
    return any(body.get(limit) in (0, 1) for limit in ("max_tokens", "max_completion_tokens"))


def events_of(reply: str | Json | list[Json]) -> list[Json]:
    """The objects in a JSON reply or an event stream, up to the first that is cut short."""
    events: list[Json] = []
    try:
        if isinstance(reply, str) and reply.lstrip()[:1] in ("{", "["):
            reply = jsontext.decode(reply)
        if not isinstance(reply, str):
            return reply if isinstance(reply, list) else [reply]
        for data in _data_fields(reply):
            if data.startswith("{"):
                events.append(jsontext.decode(data))
    except ValueError:
        pass
    return events


def _data_fields(stream: str) -> Iterator[str]:
    lines: list[str] = []
    for line in [*_LINE_END.split(stream), ""]:
        if line.startswith("data:"):
            lines.append(line[5:].strip())
        elif not line and lines:
            yield "\n".join(lines)
            lines = []


def openai_usage(usage: Json, input_field: str, output_field: str) -> Usage:
    details = usage.get(f"{input_field}_details") or {}
    read = (
        details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cached_tokens")
        or 0
    )
    written = details.get("cache_write_tokens") or 0
    return Usage(
        input_tokens=max(0, (usage.get(input_field) or 0) - read - written),
        output_tokens=usage.get(output_field) or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
