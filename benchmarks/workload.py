"""Made-up coding conversations of any size. Their code is this Python's own standard library."""

import json
import random
import sysconfig
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from itertools import count as counter
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

MODELS = {
    "openai-completions": "gpt-5.1",
    "openai-responses": "gpt-5.1",
    "anthropic-messages": "claude-sonnet-4-6",
    "google-generative-ai": "gemini-3-pro-preview",
}
_SYSTEM = "You are a coding agent. Read before you edit, and run the tests afterwards. " * 100
_STEPS_PER_TURN = 12
_SCREENSHOT_BYTES = 600_000


class Step(NamedTuple):
    id: str
    tool: str
    arguments: Json
    result: str
    then: tuple[str, str] | None  # an answer that ends the turn, and the next prompt


def requests(api: str, megabytes: float, count: int, seed: int = 0) -> Iterator[bytes]:
    """Successive requests of one conversation, the first of about the given size."""
    history = [_encoded(_said(api, "user", f"Task {seed}: tidy the standard library."))]
    size = len(_SYSTEM)
    for step in _steps(random.Random(seed)):
        for addition in _additions(api, step):
            history += map(_encoded, addition)
            size += sum(map(len, history[-len(addition) :]))
            if size >= megabytes * 1e6:
                yield _body(api, history)
                if not (count := count - 1):
                    return


def with_screenshots(megabytes: float) -> bytes:
    """An Anthropic request that is mostly images, as very large real ones are."""
    body, rng = json.loads(next(requests("anthropic-messages", 0.8, 1))), random.Random(0)
    blocks = (block for message in body["messages"] for block in message["content"])
    results = [block for block in blocks if block["type"] == "tool_result"]
    for result in rng.sample(results, round(megabytes * 1e6 / _SCREENSHOT_BYTES)):
        data = b64encode(rng.randbytes(_SCREENSHOT_BYTES * 3 // 4)).decode()
        image = {"type": "base64", "media_type": "image/png", "data": data}
        result["content"] = [{"type": "image", "source": image}]
    return _encoded(body)


@cache
def _sources() -> list[tuple[str, list[str]]]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    sources = [(f"lib/{f.name}", f.read_text(errors="replace").splitlines()) for f in files]
    return [(path, lines) for path, lines in sources if len(lines) > 200]


def _steps(rng: random.Random) -> Iterator[Step]:
    path, lines = rng.choice(_sources())
    shown = lines[:20]
    for n in counter(1):
        then = (f"Done with {path}; tests pass.", f"Good. Now part {n}, and keep the API as it is.")
        ending = None if n % _STEPS_PER_TURN else then
        roll = rng.random()
        if roll < 0.45:
            path, lines = rng.choice(_sources()) if roll < 0.2 else (path, lines)
            start = rng.randrange(len(lines) - 100)
            shown = lines[start : start + rng.randint(20, 100)]
            yield Step(f"c{n}", "read", {"path": path, "offset": start}, "\n".join(shown), ending)
        elif roll < 0.75:
            old = "\n".join(shown[(at := rng.randrange(15)) : at + 5])
            edit = {"path": path, "old_text": old, "new_text": f"{old}\n# checked in step {n}"}
            yield Step(f"c{n}", "edit", edit, f"Edited {path}.", ending)
        else:
            passed = [f"tests/test_{n}.py::test_case_{i} PASSED" for i in range(rng.randint(3, 40))]
            command = {"command": f"pytest tests/test_{n}.py -v"}
            yield Step(f"c{n}", "shell", command, "\n".join(passed), ending)


def _additions(api: str, step: Step) -> Iterator[list[Json]]:
    yield _called(api, step)
    if step.then:
        yield [_said(api, "assistant", step.then[0]), _said(api, "user", step.then[1])]


def _said(api: str, role: str, text: str) -> Json:
    if api == "google-generative-ai":
        return {"role": "user" if role == "user" else "model", "parts": [{"text": text}]}
    if api == "anthropic-messages":
        return {"role": role, "content": [{"type": "text", "text": text}]}
    return {"role": role, "content": text}


def _called(api: str, step: Step) -> list[Json]:
    function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
    if api == "openai-completions":
        call = {"id": step.id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": step.id, "content": step.result},
        ]
    if api == "openai-responses":
        return [
            {"type": "function_call", "call_id": step.id, **function},
            {"type": "function_call_output", "call_id": step.id, "output": step.result},
        ]
    if api == "anthropic-messages":
        use = {"type": "tool_use", "id": step.id, "name": step.tool, "input": step.arguments}
        result = {"type": "tool_result", "tool_use_id": step.id, "content": step.result}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    response = {"name": step.tool, "response": {"output": step.result}}
    return [
        {"role": "model", "parts": [{"functionCall": {"name": step.tool, "args": step.arguments}}]},
        {"role": "user", "parts": [{"functionResponse": response}]},
    ]


def _body(api: str, history: list[bytes]) -> bytes:
    fields: Json = {"model": MODELS[api]}
    if api == "openai-completions":
        key, history = "messages", [_encoded({"role": "system", "content": _SYSTEM}), *history]
    elif api == "openai-responses":
        key, fields = "input", {**fields, "instructions": _SYSTEM, "store": False}
    elif api == "anthropic-messages":
        last = json.loads(history[-1])
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}
        key, history = "messages", [*history[:-1], _encoded(last)]
        fields |= {"max_tokens": 8192, "system": _SYSTEM}
    else:
        key, fields = "contents", {"systemInstruction": {"parts": [{"text": _SYSTEM}]}}
    return b'%b, "%b": [%b]}' % (_encoded(fields)[:-1], key.encode(), b", ".join(history))


def _encoded(value: Json) -> bytes:
    return json.dumps(value).encode()
