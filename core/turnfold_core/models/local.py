"""What a request's target tells about a self-hosted server, before any probe."""

import re

from turnfold_core.models.endpoint import Endpoint
from turnfold_core.runtime.urls import is_local

_LLAMA_NAME = re.compile(r"\bllama[-_. ]?(?:server|cpp)", re.IGNORECASE)
_LOCAL_NAME = re.compile(r"ollama|lm[-_ ]?studio|local", re.IGNORECASE)


def is_named_llama(endpoint: Endpoint) -> bool:
    return bool(_LLAMA_NAME.search(endpoint.provider))


def may_be_llama(endpoint: Endpoint) -> bool:
    """Whether to probe it. A hosted API never is."""
    return bool(endpoint.base_url) and (is_local(endpoint.base_url) or is_named_llama(endpoint))


def is_local_model(endpoint: Endpoint) -> bool:
    """An address decides, and some hosts give one as the provider's name. Else the name does."""
    if endpoint.base_url or "://" in endpoint.provider:
        return is_local(endpoint.base_url or endpoint.provider)
    return is_named_llama(endpoint) or bool(_LOCAL_NAME.match(endpoint.provider))
