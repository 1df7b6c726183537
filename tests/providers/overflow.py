"""How providers word a request that is over the context window."""

from .model import Refused

WORDINGS = {
    "bedrock": "Input is too long for requested model.",
    "copilot": "prompt token count of {tokens} exceeds the limit of {window}",
    "groq": "Please reduce the length of the messages or completion.",
    "kimi": "Your request exceeded model token limit: {window} (requested: {tokens})",
    "lm-studio": "The number of tokens to keep from the initial prompt is greater than the "
    "context length.",
    "minimax": "invalid params, context window exceeds limit",
    "mistral": "Prompt contains {tokens} tokens, too large for model with {window} maximum "
    "context length",
    "ollama": "prompt too long; exceeded max context length by {excess} tokens",
    "openrouter": "This endpoint's maximum context length is {window} tokens. However, you "
    "requested about {tokens} tokens.",
    "qwen": "Range of input length should be [1, {window}]",
    "together": "The input ({tokens} tokens) is longer than the model's context length "
    "({window} tokens).",
    "xai": "This model's maximum prompt length is {window} but the request contains {tokens} "
    "tokens.",
}


def worded_as(provider: str, tokens: int, window: int) -> Refused:
    return Refused(WORDINGS[provider].format(tokens=tokens, window=window, excess=tokens - window))
