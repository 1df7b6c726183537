"""Nested JSON objects addressed by key paths."""

from collections.abc import Iterator
from typing import Any

from turnfold_core.conversation.jsontext import Json

Key = tuple[str, ...]


def get(tree: Any, key: Key, default: Any = None) -> Any:
    for name in key:
        if not isinstance(tree, dict) or name not in tree:
            return default
        tree = tree[name]
    return tree


def has(tree: Json, key: Key) -> bool:
    return get(tree, key, ...) is not ...


def put(tree: Json, key: Key, value: Any) -> None:
    for name in key[:-1]:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    tree[key[-1]] = value


def drop(tree: Json, key: Key) -> None:
    if has(tree, key):
        del get(tree, key[:-1])[key[-1]]


def copied(tree: Any) -> Any:
    """With 3.0 as 3, since JSON has only one kind of number."""
    if isinstance(tree, dict):
        return {name: copied(value) for name, value in tree.items()}
    if isinstance(tree, list):
        return [copied(value) for value in tree]
    return int(tree) if isinstance(tree, float) and tree.is_integer() else tree


def merged(lower: Json, upper: Json) -> Json:
    def over(name: str, value: Any) -> Any:
        both = isinstance(value, dict) and isinstance(lower.get(name), dict)
        return merged(lower[name], value) if both else value

    return {**lower, **{name: over(name, value) for name, value in upper.items()}}


def leaves(tree: Json, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value
