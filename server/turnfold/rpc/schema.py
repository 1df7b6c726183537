"""The published JSON Schemas of the protocol and of the settings file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from turnfold.rpc.methods import HOST_TO_SIDECAR, SIDECAR_TO_HOST, Method
from turnfold_core.conversation.jsontext import Json
from turnfold_core.protocol import InitializationOptions, Wire
from turnfold_core.settings.schema import Settings


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value


def settings_schema() -> Json:
    schema = Settings.model_json_schema(schema_generator=_WithoutFieldTitles)
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


def protocol_schema() -> Json:
    methods = [*HOST_TO_SIDECAR.values(), *SIDECAR_TO_HOST.values()]
    types: list[type[Wire]] = [
        InitializationOptions,
        *(t for m in methods for t in (m.params, m.result) if t),
    ]
    _, definitions = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(types)],
        schema_generator=_WithoutFieldTitles,
    )
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "turnfold protocol",
        "initializationOptions": _reference(InitializationOptions),
        "hostToSidecar": {name: _describe(method) for name, method in HOST_TO_SIDECAR.items()},
        "sidecarToHost": {name: _describe(method) for name, method in SIDECAR_TO_HOST.items()},
        **definitions,
    }


def _describe(method: Method) -> Json:
    result = {"result": _reference(method.result)} if method.result else {}
    return {"description": method.summary, "params": _reference(method.params), **result}


def _reference(model: type[Wire]) -> Json:
    return {"$ref": f"#/$defs/{model.__name__}"}
