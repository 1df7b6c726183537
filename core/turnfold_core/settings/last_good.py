"""A copy of each settings file as it last parsed, so that every process agrees while it is broken.

A copy holds no credential. Only a process that read the good file itself still has those.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import mask
from turnfold_core.settings import files, tree

_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")


def worth_keeping(content: Json, known: Json) -> Json:
    """The settings in `content` that are also `known`, since any other key might hold a secret."""
    kept: Json = {}
    for key, value in tree.leaves(content):
        if tree.has(known, key) and key[-1] != "apiKey":
            may_hide_one = isinstance(value, str) and key[-1] in ("baseUrl", "apiKeyEnv")
            tree.put(kept, key, mask(_URL_SECRETS.sub("", value)) if may_hide_one else value)
    return kept


def save(path: Path, kept: Json) -> None:
    """Brings a file's copy up to date, unless the state folder is read-only, as in a sandbox."""
    copy = _copy_of(path)
    with suppress(OSError):
        if not kept:
            copy.unlink(missing_ok=True)
        elif kept != load(path):
            for folder in (paths.state_folder(), copy.parent):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            files.write(copy, json.dumps(kept))


def load(path: Path) -> Json:
    """A file's copy; empty if it has none."""
    try:
        return files.read(_copy_of(path))
    except UserError:
        return {}


def _copy_of(path: Path) -> Path:
    return paths.last_good_settings() / f"{xxh3_64_hexdigest(bytes(path.absolute()))}.json"
