"""Asks a provider which models it serves."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from turnfold_core.formats.base import WRONG_SHAPE
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.http import Http, ModelError, refusal
from turnfold_core.protocol import UserError

_PAGE_SECONDS = 3
_MOST_PAGES = 50
_WINDOW_FIELDS = ("context_length", "max_model_len", "max_input_tokens", "inputTokenLimit")

Windows = dict[str, int | None]  # by model id


async def served(http: Http, endpoint: Endpoint) -> Windows | None:
    """None where the server does not list its models, or not to the end."""
    url = first_url = endpoint.api.models_url(endpoint.base_url)
    windows: Windows = {}
    try:
        for _ in range(_MOST_PAGES):
            response = await http.send(url, endpoint.call_headers, seconds=_PAGE_SECONDS)
            if response.status_code in (404, 405, 501):
                return None
            if not response.is_success:
                raise refusal(response)
            page = response.json()
            windows.update(_models_on(page))
            if not (cursor := _cursor_after(page)):
                return windows
            url = f"{first_url}?{urlencode(cursor)}"
    except ModelError as error:
        raise UserError(f"{endpoint.provider} is not ready: {error}") from None
    except WRONG_SHAPE:
        pass
    return None


def _cursor_after(page: Any) -> dict[str, str] | None:
    """The query for the next page, in Anthropic's way or Google's."""
    if page.get("has_more"):
        return {"after_id": page["last_id"]}
    return {"pageToken": page["nextPageToken"]} if page.get("nextPageToken") else None


def _models_on(page: Any) -> Iterator[tuple[str, int | None]]:
    for model in page["data"] if "data" in page else page["models"]:
        if "generateContent" not in model.get("supportedGenerationMethods", ["generateContent"]):
            continue  # Google lists its embedding and live models too
        window = next((model[field] for field in _WINDOW_FIELDS if model.get(field)), None)
        window = window or (model.get("meta") or {}).get("n_ctx")
        for name in (model.get("id") or model["name"], *(model.get("aliases") or [])):
            yield name.removeprefix("models/"), int(window) if window else None
