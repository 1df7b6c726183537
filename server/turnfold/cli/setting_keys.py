"""Settings as the command line names and shows them."""

import re
from difflib import get_close_matches
from typing import Any, get_args

from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import UserError
from turnfold_core.runtime.masking import MASK, mask
from turnfold_core.settings import tree
from turnfold_core.settings.schema import Provider, Settings
from turnfold_core.settings.tree import Key

API_KEY = ("reasoningZip", "compactor", "apiKey")
_DEFAULTS = Settings().model_dump(by_alias=True)
_PROVIDER_FIELDS = [field.alias or name for name, field in Provider.model_fields.items()]
_URL_SECRETS = re.compile(r"(?<=//)[^/]*(?=@)|(?<=\?).+")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")


def parsed(name: str) -> Key:
    """A provider's name may hold dots, as llama.cpp does."""
    section, _, rest = name.partition(".")
    if section != "providers" or not rest:
        return tuple(name.split("."))
    provider, _, field = rest.rpartition(".")
    return (section, provider, field) if field in _PROVIDER_FIELDS and provider else (section, rest)


def is_known(key: Key) -> bool:
    if key[0] == "providers":
        return len(key) < 3 or (len(key) == 3 and key[2] in _PROVIDER_FIELDS)
    return tree.has(_DEFAULTS, key)


def is_section(key: Key) -> bool:
    return isinstance(tree.get(_DEFAULTS, key), dict)


def is_number(key: Key) -> bool:
    kind: Any = Settings
    for name in key:
        fields = getattr(kind, "model_fields", {}).items()
        kind = next((f.annotation for own, f in fields if (f.alias or own) == name), None)
    return not {int, float}.isdisjoint(get_args(kind) or [kind])


def unknown(key: Key) -> UserError:
    names = [".".join(known) for known, _ in tree.leaves(_DEFAULTS)]
    if key[0] == "providers":
        names = [".".join((*key[:2], field)) for field in _PROVIDER_FIELDS]
    name = ".".join(key)
    close = [one for one in names if one.endswith(f".{name}")] or get_close_matches(name, names, 1)
    hint = f"did you mean {close[0]}?" if close else "`turnfold config` lists them"
    return UserError(f"there is no setting {name}; {hint}")


def shown(settings: Settings) -> Json:
    """With keys hidden, also where one was put in a URL or in place of a variable's name."""
    values = settings.model_dump(by_alias=True)
    for key, value in list(tree.leaves(values)):
        tree.put(values, key, _hidden(key, value))
    return values


def _hidden(key: Key, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if key == API_KEY or (key[-1] == "apiKeyEnv" and not _VARIABLE.fullmatch(value)):
        return MASK
    return mask(_URL_SECRETS.sub(MASK, value) if key[-1] == "baseUrl" else value)
