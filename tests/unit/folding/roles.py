"""Who says what in a request, read from each provider's own JSON and without turnfold's readers."""

import json
import re
from collections import defaultdict

LEFT_OUT = "turnfold left out"
_ROLES = {"model": "assistant", "developer": "system"}
_CALLS = ("tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def history(body):
    return next(body[field] for field in ("messages", "input", "contents") if field in body)


def said(value):
    """Every string in a request, unescaped."""
    if isinstance(value, dict):
        return said(list(value.values()))
    return "\n".join(map(said, value)) if isinstance(value, list) else str(value)


def unmarked(value):
    return json.loads(
        json.dumps(value), object_hook=lambda o: {k: v for k, v in o.items() if k not in _MARKERS}
    )


def by_role(body):
    """The blocks of `user`, `assistant` and `system`, and every `call`, `result` and `thought`."""
    found = defaultdict(list)
    for item in unmarked(history(body)):
        found["call"] += item.get("tool_calls", ())
        found["system"] += [item["output_config"]] if "output_config" in item else []
        content = item.get("content") or item.get("parts") or []
        if "role" not in item or item["role"] == "tool":
            found[_kind(item) or "system"].append(item)
            continue
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            found[_kind(block) or _ROLES.get(item["role"], item["role"])].append(block)
    return found


def results(body):
    """The text of each tool result."""
    return [_text(result) for result in by_role(body)["result"]]


def ids_in(body):
    """The ids that a request offers for recall."""
    return re.findall(r'(?:recall |id |id=")([0-9a-f]{10})\b', said(history(body)))


def is_subsequence(some, every):
    remaining = iter(every)
    return all(one in remaining for one in some)


def _kind(block):
    kind = block.get("type")
    if kind in _CALLS or "functionCall" in block:
        return "call"
    if kind in _RESULTS or "functionResponse" in block or block.get("role") == "tool":
        return "result"
    return "thought" if kind in ("thinking", "reasoning") or block.get("thought") else None


def _text(result):
    if "functionResponse" in result:
        return said(result["functionResponse"]["response"])
    content = result.get("content", result.get("output", ""))
    return content if isinstance(content, str) else said([b.get("text", "") for b in content])
