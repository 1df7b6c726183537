"""One module per wire format: how its requests, replies and errors are read and written."""

from turnfold_core.formats.anthropic import Anthropic
from turnfold_core.formats.base import Api, Unreadable
from turnfold_core.formats.chat import Chat
from turnfold_core.formats.gemini import Gemini
from turnfold_core.formats.responses import CodexResponses, Responses

APIS: dict[str, Api] = {
    api.name: api for api in (Chat(), Responses(), CodexResponses(), Anthropic(), Gemini())
}
_OUT_OF_SCOPE = {
    "bedrock-converse-stream": "turnfold does not read Bedrock's Converse API, only InvokeModel"
}


def api_named(name: str) -> Api:
    if name in _OUT_OF_SCOPE:
        raise Unreadable(_OUT_OF_SCOPE[name])
    if name not in APIS:
        raise Unreadable(f"{name!r} is not a request format that turnfold reads")
    return APIS[name]
