"""Finds the mistakes in one layer of settings. Values are never quoted, since one may be a key."""

from collections.abc import Iterator
from difflib import get_close_matches

from pydantic import ValidationError

from turnfold_core.conversation.jsontext import Json
from turnfold_core.settings import tree
from turnfold_core.settings.schema import Provider, Section, Settings
from turnfold_core.settings.tree import Key

_PATTERNS = {"baseUrl": "should be an http or https URL"}
_ALIKE = 0.85


def remove_malformed(layer: Json, below: Json) -> list[str]:
    """Removes what the schema refuses, so that `below` shows through, and says what it was."""
    problems: dict[Key, str] = {}
    while faults := _faults(tree.merged(below, layer)):
        for key, place, expected in [(_culprit(layer, fault[0]), *fault) for fault in faults]:
            tree.drop(layer, key)
            named = ".".join(place if place[0] == "providers" else key)
            problems.setdefault(key, f"{named} is not valid: {expected}")
    return list(problems.values())


def misspelt(layer: Json, section: type[Section] = Settings, above: Key = ()) -> Iterator[str]:
    """Other unknown keys may be a host's own, or a newer turnfold's."""
    fields = {field.alias or name: field.annotation for name, field in section.model_fields.items()}
    known = {name.lower(): name for name in fields}
    for name, value in layer.items():
        kind, key = fields.get(name), (*above, name)
        if name not in fields:
            for likely in get_close_matches(name.strip().lower(), known, 1, _ALIKE):
                yield f"{'.'.join(key)} is not a setting; did you mean {known[likely]}?"
        elif key == ("providers",):
            for provider, entry in value.items():
                yield from misspelt(entry, Provider, (*key, provider))
        elif isinstance(kind, type) and issubclass(kind, Section):
            yield from misspelt(value, kind, key)


def _faults(settings: Json) -> list[tuple[Key, str]]:
    try:
        Settings.model_validate(settings, by_name=False)
    except ValidationError as invalid:
        faults = []
        for error in invalid.errors(include_url=False, include_input=False):
            place, expected = tuple(map(str, error["loc"])), error["msg"].removeprefix("Input ")
            if error["type"] == "string_pattern_mismatch":
                expected = _PATTERNS.get(place[-1], "should be provider/model-id or builtin")
            elif error["type"] in ("model_type", "dict_type"):
                expected = "should be an object"
            faults.append((place, expected))
        return faults
    return []


def _culprit(layer: Json, place: Key) -> Key:
    # A provider is dropped whole, or its key could go to an address meant for another.
    key = place[:2] if place[0] == "providers" else place
    while not tree.has(layer, key):
        key = key[:-1]
    return key
