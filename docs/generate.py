"""Writes the JSON Schemas, and the reference tables of protocol.md and settings.md."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnfold.rpc.schema import protocol_schema, settings_schema
from turnfold_core.conversation.jsontext import Json
from turnfold_core.settings.presets import PRESETS

DOCS = Path(__file__).parent
MARKER = "<!-- `python docs/generate.py` writes everything below. -->\n"


def generated() -> dict[Path, str]:
    """What each file should hold."""
    protocol, settings = protocol_schema(), settings_schema()
    return {
        DOCS / "schema/protocol.json": json.dumps(protocol, indent=2, ensure_ascii=False) + "\n",
        DOCS / "schema/settings.json": json.dumps(settings, indent=2, ensure_ascii=False) + "\n",
        DOCS / "protocol.md": _page("protocol.md", _protocol_reference(protocol)),
        DOCS / "settings.md": _page("settings.md", _settings_reference(settings)),
    }


def _page(name: str, blocks: Iterable[str]) -> str:
    prose = (DOCS / name).read_text("utf-8").partition(MARKER)[0]
    return f"{prose}{MARKER}\n" + "\n\n".join(filter(None, blocks)) + "\n"


def _protocol_reference(schema: Json) -> Iterator[str]:
    for title, side in (("Host to sidecar", "hostToSidecar"), ("Sidecar to host", "sidecarToHost")):
        yield f"## {title}"
        yield _table(
            ("Method", "Params", "Result", "Purpose"),
            (
                (
                    f"`{name}`",
                    _type(method["params"]),
                    _type(method["result"]) if "result" in method else "notification",
                    method["description"],
                )
                for name, method in schema[side].items()
            ),
        )
    yield "## Types"
    yield "A `?` marks a field that may be left out."
    for name, definition in sorted(schema["$defs"].items()):
        yield f"### {name}"
        yield definition.get("description", "")
        yield _fields(definition) if definition["properties"] else "No fields."


def _settings_reference(schema: Json) -> Iterator[str]:
    definitions = schema["$defs"]

    def sections(node: Json, prefix: str) -> Iterator[str]:
        for name, field in node["properties"].items():
            if "$ref" in field:
                section = definitions[_name(field)]
                plain = {k: v for k, v in section["properties"].items() if "$ref" not in v}
                yield f"## {prefix}{name}"
                yield _fields({"properties": plain}, optional="")
                yield from sections(section, f"{prefix}{name}.")

    yield from sections(schema, "")
    yield "## providers"
    yield "Each key names a [Provider](#provider). An entry with a preset's name is merged over it."
    yield _table(
        ("Preset", "`api`", "`baseUrl`", "`apiKeyEnv`"),
        (
            (name, *(f"`{p[key]}`" if key in p else "" for key in ("api", "baseUrl", "apiKeyEnv")))
            for name, p in PRESETS.items()
        ),
    )
    for name in ("Provider", "ProviderModel", "Prices"):
        yield f"### {name}"
        yield definitions[name].get("description", "")
        yield _fields(definitions[name])


def _fields(definition: Json, optional: str = "?") -> str:
    return _table(
        ("Name", "Type", "Default", "Meaning"),
        (
            (
                f"`{name}{'' if name in definition.get('required', ()) else optional}`",
                _type(field),
                "" if field.get("default") is None else _literal(field["default"]),
                field.get("description", ""),
            )
            for name, field in definition["properties"].items()
        ),
    )


def _type(node: Json) -> str:
    match node:
        case {"$ref": _}:
            return f"[{_name(node)}](#{_name(node).lower()})"
        case {"anyOf": choices}:
            return " or ".join(map(_type, choices))
        case {"enum": values}:
            return ", ".join(map(_literal, values))
        case {"const": value}:
            return _literal(value)
        case {"type": "array"}:
            return f"list of {_type(node['items'])}"
        case {"additionalProperties": dict(values)}:
            return f"map of {_type(values)}"
        case {"minimum": least}:
            return f"{node['type']} ≥ {least}"
        case {"exclusiveMinimum": bound}:
            return f"{node['type']} > {bound}"
    return str(node.get("type", "any"))


def _name(reference: Json) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def _literal(value: object) -> str:
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [head, ("---",) * len(head), *rows]
    return "\n".join(f"| {' | '.join(' '.join(c.split()) for c in line)} |" for line in lines)


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
