"""Hands the protocol's methods to an engine. Loaded after `initialize` is answered: it is slow."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_snake
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcMethodNotFound
from pygls.protocol import JsonRPCProtocol

from turnfold.rpc.host import RpcHost
from turnfold.rpc.methods import HOST_TO_SIDECAR
from turnfold_core.contract import InitializationOptions, UserError, Wire
from turnfold_core.engine import Engine
from turnfold_core.host import log
from turnfold_core.jsontext import Json

W = TypeVar("W", bound=Wire)


class Dispatcher:
    def __init__(self, protocol: JsonRPCProtocol, folder: Path | None, options: Json) -> None:
        host = RpcHost(protocol)
        self.engine = Engine(folder, _options(options, host), host)
        self._handlers = {name: getattr(self.engine, to_snake(name)) for name in HOST_TO_SIDECAR}

    async def call(self, method: str, params: Any) -> Json:
        if method not in HOST_TO_SIDECAR:
            raise JsonRpcMethodNotFound.of(method)
        parsed = _parsed(HOST_TO_SIDECAR[method].params, params)
        try:
            result: Wire = await self._handlers[method](parsed)
        except UserError as error:
            raise JsonRpcInvalidParams(str(error)) from None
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


def _options(options: Json, host: RpcHost) -> InitializationOptions:
    """One malformed option does not cost the others."""
    valid = {}
    for name, value in options.items():
        try:
            _parsed(InitializationOptions, {} if value is None else {name: value})
        except JsonRpcInvalidParams as error:
            host.warn(f"An initialization option is ignored. {error.message}")
        else:
            valid[name] = value
    return InitializationOptions.model_validate({k: v for k, v in valid.items() if v is not None})
