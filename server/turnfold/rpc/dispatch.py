"""Hands the protocol's methods to an engine. Loaded after `initialize` is answered: it is slow."""

import logging
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_snake
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcMethodNotFound
from pygls.protocol import JsonRPCProtocol

from turnfold.rpc.callbacks import HostLog, RpcCallbacks, safe
from turnfold.rpc.methods import HOST_TO_SIDECAR
from turnfold.service import visits
from turnfold_core.conversation.jsontext import Json
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, TransformRequestParams, UserError, Wire
from turnfold_core.runtime import paths
from turnfold_core.runtime.log import log

W = TypeVar("W", bound=Wire)


class Dispatcher:
    def __init__(self, protocol: JsonRPCProtocol, folder: Path | None, options: Json) -> None:
        logging.basicConfig(handlers=[HostLog(protocol)], format="%(message)s")
        self._callbacks = callbacks = RpcCallbacks(protocol)
        self.engine = Engine(folder, _options(options, callbacks), callbacks)
        self._project = paths.project_root(folder) if folder else None
        self._handlers = {name: getattr(self.engine, to_snake(name)) for name in HOST_TO_SIDECAR}

    async def call(self, method: str, params: Any) -> Json:
        if method not in HOST_TO_SIDECAR:
            raise JsonRpcMethodNotFound.of(method)
        parsed = _parsed(HOST_TO_SIDECAR[method].params, params)
        if isinstance(parsed, TransformRequestParams):
            visits.note_if_run(self._project, parsed.session_id)
        if not isinstance(token := params.get("workDoneToken"), str | int):
            return await self._answer(method, parsed)
        with self._callbacks.progress(token, method):
            return await self._answer(method, parsed)

    async def _answer(self, method: str, params: Wire) -> Json:
        try:
            result: Wire = await self._handlers[method](params)
        except UserError as error:
            raise JsonRpcInvalidParams(safe(str(error))) from None
        except Exception as error:
            log.exception("%s failed", method)
            raise JsonRpcException(f"turnfold failed ({type(error).__name__})") from None
        return result.to_json()


def _parsed(model: type[W], params: Any) -> W:
    try:
        return model.model_validate(params)
    except ValidationError as invalid:
        # Values are never quoted, since one may be a key.
        problems = (
            f"{'.'.join(map(str, e['loc'])) or 'params'}: {e['msg']}" for e in invalid.errors()[:3]
        )
        raise JsonRpcInvalidParams("; ".join(problems)) from None


def _options(options: Json, callbacks: RpcCallbacks) -> InitializationOptions:
    """One malformed option does not cost the others."""
    valid = {name: value for name, value in options.items() if value is not None}
    for name in list(valid):
        try:
            _parsed(InitializationOptions, {name: valid[name]})
        except JsonRpcInvalidParams as error:
            callbacks.warn(f"An initialization option is ignored. {error.message}")
            del valid[name]
    return InitializationOptions.model_validate(valid)
