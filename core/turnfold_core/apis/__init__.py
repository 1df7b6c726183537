"""One module per wire format: the only code that knows a provider's JSON."""

from turnfold_core.apis.anthropic import Anthropic
from turnfold_core.apis.base import Api, Unreadable
from turnfold_core.apis.chat import Chat
from turnfold_core.apis.gemini import Gemini
from turnfold_core.apis.responses import CodexResponses, Responses

APIS: dict[str, Api] = {
    api.name: api for api in (Chat(), Responses(), CodexResponses(), Anthropic(), Gemini())
}


def api_named(name: str) -> Api:
    if name not in APIS:
        raise Unreadable(f"{name!r} is not a request format that turnfold reads")
    return APIS[name]
