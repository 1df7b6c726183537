"""Does on import all that a first request would, so that a forked sidecar need not."""

import asyncio
import gc
import os
import tempfile

import turnfold.rpc.dispatch
import turnfold.rpc.server  # noqa: F401
from tests.conformance.bench import CHAT, conversation
from turnfold_core.engine import Engine
from turnfold_core.protocol import InitializationOptions, TransformRequestParams


async def _first_request():
    engine = Engine(None, InitializationOptions(settings={"compress": {"model": "builtin"}}))
    engine.start()
    body = conversation("preload").body()
    await engine.transform_request(TransformRequestParams(session_id="s", api=CHAT, body=body))
    await engine.close()


with tempfile.TemporaryDirectory() as os.environ["TURNFOLD_HOME"]:
    asyncio.run(_first_request())
gc.freeze()
