"""The engine in this process, standing where the Python client's transport expects a sidecar."""

import asyncio
from collections.abc import Mapping
from typing import Any, cast

from turnfold_client import types as t
from turnfold_client.sidecar import untouched
from turnfold_core import protocol as c
from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import BodyReader
from turnfold_core.engine import Engine
from turnfold_core.runtime.log import log


class EmbeddedEngine:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._bodies = BodyReader()  # lives on, so that history is parsed once
        self._reports: set[asyncio.Task[object]] = set()  # the loop holds tasks only weakly

    async def is_model_url(self, url: str) -> bool:
        return bool((await self._engine.recognise_url(c.RecogniseUrlParams(url=url))).api)

    async def transform_request(self, params: t.TransformRequestParams) -> t.TransformRequestResult:
        try:
            parsed = c.TransformRequestParams.model_validate(self._read(params))
            return _plain(await self._engine.transform_request(parsed))
        except Exception as error:
            # The error's own text may quote the request.
            reason = f"it could not be read ({type(error).__name__})"
            log.warning("A request went out unchanged, because %s.", reason)
            return untouched(params["body"], reason)

    async def repair(self, params: t.OnResponseParams) -> t.TransformRequestResult | None:
        try:
            parsed = c.OnResponseParams.model_validate(self._read(params))
            retry = (await self._engine.on_response(parsed)).retry
        except Exception as error:
            log.warning("A response was not recorded (%s).", type(error).__name__)
            return None
        return _plain(retry) if retry else None

    def report(self, params: t.OnResponseParams) -> None:
        self._reports.add(task := asyncio.create_task(self.repair(params)))
        task.add_done_callback(self._reports.discard)

    def _read(self, params: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**params, "body": self._bodies.read(params["body"])} if "body" in params else params


def _plain(result: c.TransformRequestResult) -> t.TransformRequestResult:
    """The transport sends its own copy of an unchanged body, so that is not written out again."""
    body = jsontext.encode(result.body) if result.changed else b""
    return cast(t.TransformRequestResult, {**result.to_json(), "body": body})
