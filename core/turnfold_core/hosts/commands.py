"""Slash commands, which Claude Code puts in the conversation as tags."""

import re

_HANDLED_BY_HOST = "<command-name>"  # such as /clear
_FOR_THE_MODEL = "<command-message>"
_MARKUP = re.compile(r"<command-message>[^<]*|</?command-\w+>")


def as_typed(text: str) -> str:
    """A user's text as they typed it; empty for a command that asks nothing of the model."""
    text = text.lstrip()
    if text.startswith(_HANDLED_BY_HOST):
        return ""
    return _MARKUP.sub(" ", text) if text.startswith(_FOR_THE_MODEL) else text
