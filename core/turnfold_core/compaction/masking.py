"""A stored checkpoint with credentials masked, for a session that has gone out of use.

While a session lasts, the user's words and the provider's items have to stay exact.
"""

from typing import Any

from turnfold_core.conversation.jsontext import Json
from turnfold_core.runtime.masking import mask

_TEXT_FIELDS = ("summary", "notes", "user_texts", "kept_prompts", "state", "window")
_UNREADABLE_FIELDS = ("encrypted_content", "signature", "data", "image_url", "file_data", "id")


def masked(checkpoint: Json) -> Json:
    changes = {field: _masked(checkpoint[field]) for field in _TEXT_FIELDS if field in checkpoint}
    if checkpoint.get("kind") == "anthropic" and changes.get("window") != checkpoint.get("window"):
        changes["window"] = []  # the block is signed, so only its summary can be sent now
    return checkpoint | changes


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: v if key in _UNREADABLE_FIELDS else _masked(v) for key, v in value.items()}
    if isinstance(value, list):
        return [_masked(element) for element in value]
    return mask(value) if isinstance(value, str) else value
