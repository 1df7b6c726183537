"""The host's side of a conversation, in any API's own format."""

import itertools
import json
from collections.abc import Mapping

import httpx

from .formats import FORMATS, PATHS, offline_request
from .model import Json, Reply, Rules, ToolCall, Usage
from .server import Provider

CHAT, RESPONSES, CODEX, ANTHROPIC, GEMINI = FORMATS
MODELS = {ANTHROPIC: "claude-sonnet-4-6", GEMINI: "gemini-3-pro", CHAT: "mock"}


class Agent:
    """Builds a history offline, signed as a provider signs it, or live against one.

    `history` leaves out the system prompt. Equal calls build equal histories.
    """

    def __init__(
        self,
        api: str,
        model: str | None = None,
        system: str = "You are a coding agent.",
        cache_markers: bool = False,
    ) -> None:
        self.api, self.system, self.cache_markers = api, system, cache_markers
        self.model = model or MODELS.get(api, "gpt-5.5")
        # Fixed from the start, because adding a tool would invalidate bound thinking.
        self.tools = ["read", "bash", "edit", "write"]
        self.history: list[Json] = []
        self.open_calls: list[tuple[str, str]] = []  # id and name
        self._serials = itertools.count(1)

    def prompt(self, text: str) -> None:
        if self.api == GEMINI:
            self.history.append({"role": "user", "parts": [{"text": text}]})
        elif self.api == CHAT:
            self.history.append({"role": "user", "content": text})
        else:
            kind = "text" if self.api == ANTHROPIC else "input_text"
            self.history.append({"role": "user", "content": [{"type": kind, "text": text}]})

    def effort(self, level: str = "medium") -> None:
        """Set the effort from here on, as pi does before each reply of Claude or GPT-6."""
        if self.api == ANTHROPIC:
            setting = {"output_config": {"effort": level}}
            self.history.append({"role": "system", "content": [], **setting})
        else:
            self.history.append({"type": "configuration_update", "reasoning": {"effort": level}})

    def answer(self, text: str, reasoning: str = "") -> None:
        self.say(Reply(text, reasoning))

    def step(
        self,
        name: str,
        arguments: Json,
        result: str,
        text: str = "",
        reasoning: str = "",
        error: bool = False,
    ) -> None:
        """One tool call and its result."""
        self.say(Reply(text, reasoning, [ToolCall(name, arguments)]))
        self.result(result, error)

    def say(self, reply: Reply) -> None:
        """Append what a provider would return for `reply`, parallel calls included."""
        # Only a signature needs the whole history. Its end shows whether a search is still open.
        body = self._body(self.history if reply.reasoning else self.history[-4:])
        request = offline_request(self.api, body, {}, self.model)
        serial = f"a{next(self._serials)}"
        self._append(FORMATS[self.api].answer(request, Rules(), reply, Usage(0), serial))

    def result(self, text: str, error: bool = False) -> None:
        """Answer every open call."""
        calls, self.open_calls = self.open_calls, []
        if self.api == CHAT:
            self.history += [{"role": "tool", "tool_call_id": i, "content": text} for i, _ in calls]
        elif self.api == ANTHROPIC:
            block = {"type": "tool_result", "content": text, "is_error": error}
            content = [{**block, "tool_use_id": i} for i, _ in calls]
            self.history.append({"role": "user", "content": content})
        elif self.api == GEMINI:
            response = {"error" if error else "output": text}
            parts = [{"functionResponse": {"name": n, "response": response}} for _, n in calls]
            self.history.append({"role": "user", "parts": parts})
        else:
            item = {"type": "function_call_output", "output": text}
            self.history += [{**item, "call_id": i} for i, _ in calls]

    def body(self) -> Json:
        """A request that shares nothing with `history`. Cache markers apply to Anthropic."""
        body = json.loads(json.dumps(self._body(self.history)))
        if self.cache_markers and self.api == ANTHROPIC:
            contents = [message["content"] for message in body["messages"] if message["content"]]
            for content in [body.get("system"), *contents[-1:]]:
                if content:
                    content[-1]["cache_control"] = {"type": "ephemeral"}
        return body

    def post(
        self, provider: Provider, body: Json, headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        merged = httpx.Headers({"content-type": "application/json"})
        if provider.api_key:
            merged["authorization"] = f"Bearer {provider.api_key}"
        if self.api == ANTHROPIC:
            merged["anthropic-version"] = "2023-06-01"
        merged.update(headers)
        url = provider.url + PATHS[self.api].format(model=self.model)
        # There is no TLS here, and loading the certificates would take longer than the call.
        return httpx.post(
            url, content=json.dumps(body), headers=merged, trust_env=False, verify=False, timeout=30
        )

    def accept(self, response: httpx.Response) -> None:
        """Append a provider's output: a JSON reply, or a Responses stream."""
        assert response.status_code == 200, response.text
        if response.headers["content-type"] == "text/event-stream":
            self._append(json.loads(response.text.rpartition("\ndata: ")[2])["response"])
        else:
            self._append(response.json())

    def _append(self, whole: Json) -> None:
        if self.api == CHAT:
            output = [whole["choices"][0]["message"]]
            calls = [(c["id"], c["function"]["name"]) for c in output[0].get("tool_calls", ())]
        elif self.api == ANTHROPIC:
            output = [{"role": "assistant", "content": whole["content"]}]
            calls = [(b["id"], b["name"]) for b in whole["content"] if b["type"] == "tool_use"]
        elif self.api == GEMINI:
            output = [whole["candidates"][0]["content"]]
            parts = output[0]["parts"]
            calls = [("", p["functionCall"]["name"]) for p in parts if "functionCall" in p]
        else:
            output = whole["output"]
            calls = [(i["call_id"], i["name"]) for i in output if i["type"] == "function_call"]
        self.history += output
        self.open_calls = calls

    def _body(self, history: list[Json]) -> Json:
        schema = {"type": "object", "properties": {}}
        functions = [{"name": name, "parameters": schema} for name in self.tools]
        if self.api == CHAT:
            system = [{"role": "system", "content": self.system}] if self.system else []
            tools = [{"type": "function", "function": function} for function in functions]
            return {"model": self.model, "messages": system + history, "tools": tools}
        if self.api == ANTHROPIC:
            return {
                "model": self.model,
                "max_tokens": 4096,
                "thinking": {"type": "adaptive"},
                **({"system": [{"type": "text", "text": self.system}]} if self.system else {}),
                "tools": [{"name": name, "input_schema": schema} for name in self.tools],
                "messages": history,
            }
        if self.api == GEMINI:
            system = (
                {"systemInstruction": {"parts": [{"text": self.system}]}} if self.system else {}
            )
            return {**system, "tools": [{"functionDeclarations": functions}], "contents": history}
        return {
            "model": self.model,
            "instructions": self.system,
            "tools": [{"type": "function", "strict": False, **function} for function in functions],
            "input": history,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            **({"stream": True} if self.api == CODEX else {}),
        }
