"""A JSON object as its difference from an earlier one, whose lists it mostly repeats.

Each view of a conversation extends the one before it. Stored whole, they would grow with the square
of its length.
"""

from turnfold_core.conversation.jsontext import Json
from turnfold_core.runtime.sequences import common_length

_SHARED = "shared"  # by field: how many of the earlier list's rows come first


def difference(value: Json, earlier: Json) -> Json:
    shared = {
        field: length
        for field, rows in value.items()
        if isinstance(rows, list) and (length := common_length(rows, earlier.get(field, ())))
    }
    return value | {field: value[field][n:] for field, n in shared.items()} | {_SHARED: shared}


def restored(delta: Json, earlier: Json) -> Json:
    value = dict(delta)
    shared = value.pop(_SHARED, {})
    return value | {field: earlier[field][:n] + value[field] for field, n in shared.items()}
