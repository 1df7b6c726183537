"""A JSON object as its difference from an earlier one, whose lists it mostly repeats.

Each view of a conversation extends the one before it. Stored whole, they would grow with the square
of its length.
"""

from collections.abc import Sequence

from turnfold_core.conversation.jsontext import Json

_SHARED = "shared"  # by field: how many of the earlier list's rows come first


def difference(value: Json, earlier: Json) -> Json:
    shared = {
        field: length
        for field, rows in value.items()
        if isinstance(rows, list) and (length := _common_length(rows, earlier.get(field, ())))
    }
    return value | {field: value[field][n:] for field, n in shared.items()} | {_SHARED: shared}


def restored(delta: Json, earlier: Json) -> Json:
    value = dict(delta)
    shared = value.pop(_SHARED, {})
    return value | {field: earlier[field][:n] + value[field] for field, n in shared.items()}


def _common_length(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
