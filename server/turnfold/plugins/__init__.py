"""The plugins for pi and OpenCode, as files that an agent can load.

Each bundle here is built from `clients/` and needs nothing installed beside it. A heading of a few
lines marks the file as turnfold's, and tells the plugin how to start its sidecar. `turnfold setup`
puts the result among the agent's own plugins, and `turnfold run` in a folder of its own.
"""

import json
import re
from collections.abc import Sequence
from importlib.resources import files

MARK = "// Written by `turnfold setup`"
_COMMAND = re.compile(r"^const TURNFOLD_COMMAND = (\[.*\]);$", re.MULTILINE)


def source(bundle: str, command: Sequence[str], *, folds_by_default: bool = False) -> str:
    """A plugin's text. With `folds_by_default`, it needs no model to have been chosen."""
    defaults = {"compress": {"model": "builtin"}} if folds_by_default else {}
    return (
        f"{MARK}.\n"
        f"const TURNFOLD_COMMAND = {json.dumps([*command, 'serve'])};\n"
        f"const TURNFOLD_DEFAULTS = {json.dumps(defaults)};\n"
    ) + files(__name__).joinpath(f"{bundle}.bundle.js").read_text("utf-8")


def command_in(text: str) -> list[str] | None:
    """The `command` that a plugin's text was made with."""
    try:
        return list(json.loads(found[1])[:-1]) if (found := _COMMAND.search(text)) else None
    except ValueError:
        return None
