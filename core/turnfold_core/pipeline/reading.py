"""Reads a body as a request, in a worker thread when much of it has not been seen before."""

import asyncio

from turnfold_core.conversation.body import Body
from turnfold_core.formats.base import Api
from turnfold_core.formats.request import Request

_HEAVY_BYTES = 200_000  # counting their tokens takes about 20 ms
_HEAVY_MESSAGES = 10_000  # so does going over this many known ones


async def read_history(api: Api, body: Body) -> tuple[Request, bool]:
    """The request, and whether it was that heavy."""
    if body.new_bytes < _HEAVY_BYTES and len(body.history) < _HEAVY_MESSAGES:
        return Request.read(api, body), False
    return await asyncio.to_thread(Request.read, api, body), True
