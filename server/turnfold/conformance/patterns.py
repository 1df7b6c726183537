"""The values that a scenario sends, and the patterns that it expects."""

import json
from typing import Any

from turnfold_core.conversation.jsontext import Json

_SHOWN_CHARACTERS = 120
_TYPES = {"string": str, "integer": int, "boolean": bool, "object": dict, "array": list}


class Failed(Exception):
    """The server broke a rule. The text says how."""


def filled(template: Any, values: Json) -> Any:
    match template:
        case {"$use": str(name)}:
            if name not in values:
                raise Failed(f"no value is named {name}")
            return filled(values[name], values)
        case {"$repeat": [str(text), int(times)]}:
            return text * times
        case {"$join": list(parts)}:
            return "".join(filled(parts, values))
        case dict():
            return {key: filled(member, values) for key, member in template.items()}
        case list():
            return [filled(element, values) for element in template]
    return template


def compare(pattern: Any, actual: Any, values: Json, place: str) -> None:
    """An object may have more members than its pattern. `$save` adds to `values`."""
    if isinstance(pattern, dict) and any(key.startswith("$") for key in pattern):
        for operator, operand in pattern.items():
            if not _holds(operator, operand, actual, values):
                raise Failed(f"{place} fails {operator} {shown(operand)}: it is {shown(actual)}")
    elif isinstance(pattern, dict) and isinstance(actual, dict):
        for key, member in pattern.items():
            if key not in actual:
                raise Failed(f"{place} has no {key}")
            compare(member, actual[key], values, f"{place}.{key}")
    elif isinstance(pattern, list) and isinstance(actual, list) and len(pattern) == len(actual):
        for at, element in enumerate(pattern):
            compare(element, actual[at], values, f"{place}[{at}]")
    elif json.dumps(pattern) != json.dumps(actual):
        raise Failed(f"{place} should be {shown(pattern)}, but is {shown(actual)}")


def shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"


def _holds(operator: str, operand: Any, actual: Any, values: Json) -> bool:
    operand = filled(operand, values)
    match operator:
        case "$save":
            values[operand] = actual
            return True
        case "$equals":
            return json.dumps(actual) == json.dumps(operand)
        case "$contains":
            return all(_is_in(part, actual) for part in operand)
        case "$lacks":
            return not any(_is_in(part, actual) for part in operand)
        case "$type":
            return type(actual) is _TYPES.get(operand)
        case "$below":
            return type(actual) is int and actual < operand
    raise Failed(f"{operator} is not an operator")


def _is_in(part: Any, whole: Any) -> bool:
    text = json.dumps(part)
    return (text[1:-1] if isinstance(part, str) else text) in json.dumps(whole)
