"""Has a llama-server evaluate the start of the next request while the user is still typing.

The prefix must be exact, since a hybrid model cannot rewind. So the template renders the request
twice, with different stand-ins for what is not known yet, and what the two share is evaluated.
"""

from contextlib import suppress
from os.path import commonprefix

from turnfold_core.apis.base import WRONG_SHAPE
from turnfold_core.jsontext import Json
from turnfold_core.llama import slots
from turnfold_core.llama.server import Server
from turnfold_core.models.http import ModelError

STAND_INS = ("Alpha", "Zulu")
_PATIENCE_SECONDS = 1800


async def prefill(server: Server, bodies: list[Json], slot: int | None) -> None:
    """Best effort. Cancelling closes the connection, and the server keeps what it has done."""
    with suppress(ModelError, *WRONG_SHAPE):
        if (await server.describe()).is_ready:
            prompts = [await server.rendered(body) for body in bodies]
            prefix = commonprefix(prompts)  # noqa: RUF071 (text, not paths)
            request = {"prompt": prefix, "n_predict": 0, "cache_prompt": True, **slots.fields(slot)}
            await server.post("/completion", request, seconds=_PATIENCE_SECONDS)
