"""An experiment: does a call like the compactor's cost a conversation its cache on this server?"""

import secrets

from turnfold_core.llama import slots
from turnfold_core.llama.server import Server

_PATIENCE_SECONDS = 600


async def share_evaluated_again(server: Server, *, pinned: bool) -> float:
    """Sends a conversation, an unrelated request and a follow-up. Displaces what the slots held."""

    async def ask(text: str, slot: int) -> dict[str, int]:
        body = {"prompt": text, "n_predict": 1, **slots.fields(slot if pinned else None)}
        reply = await server.post("/completion", body, seconds=_PATIENCE_SECONDS)
        timings: dict[str, int] = reply["timings"]
        return timings

    conversation = " ".join(secrets.token_hex(2) for _ in range(200))
    await ask(conversation, 0)
    await ask(f"Unrelated: {secrets.token_hex(40)}", 1)
    timings = await ask(f"{conversation} and so on", 0)
    return timings["prompt_n"] / (timings["prompt_n"] + timings["cache_n"])
