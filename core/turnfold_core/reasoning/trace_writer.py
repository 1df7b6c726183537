"""The call that turns one piece of reasoning into a trace."""

import asyncio

from turnfold_core.conversation.jsontext import Json
from turnfold_core.conversation.text import well_formed
from turnfold_core.formats import APIS
from turnfold_core.formats.base import Prompt
from turnfold_core.models.caller import Declined, ModelCaller, Payer
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import ModelError
from turnfold_core.reasoning.rules import fault
from turnfold_core.runtime.masking import mask
from turnfold_core.runtime.urls import same_server, server_root
from turnfold_core.settings.schema import CompactorSettings, ReasoningZipSettings

TERSE_REASONING = (
    "Keep your reasoning terse: short fragments, only facts, decisions and next steps."
    " Write your answers as usual."
)
_STYLES = {
    "balanced": "Write concise bullets, and keep the context that explains each decision.",
    "grug": "Write terse keyword bullets, without articles or filler.",
    "ultra-grug": "Write bare fragments of two to five words. Keep only what the next step needs.",
}
_INSTRUCTIONS = """\
Rewrite an assistant's private reasoning as notes that it can carry on from. {style} Copy paths, \
identifiers, numbers and errors exactly, and add nothing. Use these labels, leaving out empty ones:

facts:
decisions:
constraints:
failed:
next:

Reply with the notes alone, or with the word none if nothing is worth keeping."""
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}, "thinking_budget_tokens": 0}


def endpoint_for(main: Endpoint, settings: CompactorSettings) -> Endpoint:
    """The request's own credentials go only to the request's own server."""
    chat = APIS["openai-completions"]
    own_url = main.base_url if main.api is chat else f"{server_root(main.base_url)}/v1"
    base_url = settings.base_url or (main.base_url and own_url)
    if not base_url:
        raise Declined("neither the request nor reasoningZip.compactor gives a baseUrl")
    is_shared = same_server(base_url, main.base_url)
    model = settings.model or main.model
    return Endpoint(
        chat,
        model,
        main.provider if is_shared else "",
        base_url,
        chat.headers(settings.api_key) or (main.headers if is_shared else {}),
        prices=main.prices if is_shared and model == main.model else None,
    )


async def trace_of(
    reasoning: str,
    caller: ModelCaller,
    payer: Payer,
    endpoint: Endpoint,
    settings: ReasoningZipSettings,
    slot: Json,
) -> str:
    """Raises `ModelError` for anything that cannot stand for `reasoning`."""
    options, source = settings.compactor, well_formed(mask(reasoning))
    system = _INSTRUCTIONS.format(style=_STYLES[settings.compression_role])
    body = endpoint.api.question(endpoint.model, Prompt(system, source, options.max_tokens))
    body |= {"temperature": options.temperature, **slot}
    try:
        async with asyncio.timeout(options.timeout_ms / 1000):
            try:
                answer = await caller.answer(payer, endpoint, body | _NO_THINKING, retries=0)
            except ModelError as error:
                if error.status not in (400, 422):
                    raise
                answer = await caller.answer(payer, endpoint, body, retries=0)
    except TimeoutError:
        raise too_slow(options) from None
    if why := fault(answer.text, source, settings.thresholds):
        raise ModelError(why)
    return well_formed(answer.text)


def too_slow(settings: CompactorSettings) -> ModelError:
    return ModelError(f"the compactor gave no answer within {settings.timeout_ms} ms")
