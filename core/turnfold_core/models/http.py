"""The one HTTP client. It follows no redirect, so a key goes only where it was meant to."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from turnfold_core.conversation import jsontext
from turnfold_core.formats.errors import message_of
from turnfold_core.runtime.masking import MASK
from turnfold_core.runtime.urls import is_loopback

RETRIES = 2
_LONGEST_WAIT = 120
_RETRIED = (408, 409, 429)
_SECRET_HEADER = re.compile(r"auth|key|token|cookie|account")


class ModelError(Exception):
    """A model call gave nothing usable. The text is safe to show."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class Http:
    def __init__(self) -> None:
        self._clients: dict[bool, httpx.AsyncClient] = {}

    async def send(
        self, url: str, headers: Mapping[str, str], body: object = None, *, seconds: float
    ) -> httpx.Response:
        """One attempt, whatever its status: a POST with a body, a GET without."""
        method, content = ("GET", None) if body is None else ("POST", jsontext.encode(body))
        headers = {**headers, "content-type": "application/json"} if content else headers
        try:
            client = self._client(url)
            async with asyncio.timeout(seconds):
                return await client.request(method, url, headers=headers, content=content)
        except TimeoutError:
            raise ModelError(f"no answer within {seconds:g} s", 408) from None
        except (httpx.LocalProtocolError, UnicodeError):
            raise ModelError("a key or header holds characters that HTTP forbids", 400) from None
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:
            raise ModelError(f"the connection failed ({type(error).__name__})") from None

    async def post(
        self,
        url: str,
        headers: Mapping[str, str],
        body: object,
        *,
        seconds: float,
        retries: int = RETRIES,
        only_if_asked: bool = False,
    ) -> str:
        """The text of a successful reply. Waits as the provider asks before trying again."""
        for attempt in range(retries):
            backoff = None if only_if_asked else 0.5 * 2**attempt
            try:
                response = await self.send(url, headers, body, seconds=seconds)
            except ModelError as error:
                if error.status or not backoff:
                    raise
                await asyncio.sleep(backoff)
                continue
            asked = _asked_wait(response.headers)
            wait = backoff if asked is None else asked
            if not _is_passing(response) or wait is None or wait > _LONGEST_WAIT:
                return _text(response)
            await asyncio.sleep(wait)
        return _text(await self.send(url, headers, body, seconds=seconds))

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, url: str) -> httpx.AsyncClient:
        # A conversation with a model on this machine must not leave it through a proxy.
        direct = is_loopback(url)
        if direct not in self._clients:
            transport = httpx.AsyncHTTPTransport() if direct else None
            # A cookie would tie one call to the next, and reach other ports of the same host.
            jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            self._clients[direct] = httpx.AsyncClient(
                timeout=None, transport=transport, cookies=jar
            )
        return self._clients[direct]


def refusal(response: httpx.Response) -> ModelError:
    text = response.text
    # Some providers quote the key that they refuse, and it may have no shape that we know.
    for name, value in response.request.headers.items():
        if _SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) > 5:
            text = text.replace(secret, MASK)
    why = "a redirect, which is not followed" if response.is_redirect else message_of(text)
    return ModelError(f"HTTP {response.status_code}: {why}", response.status_code)


def _text(response: httpx.Response) -> str:
    if not response.is_success:
        raise refusal(response)
    return response.text


def _is_passing(response: httpx.Response) -> bool:
    if response.is_success:
        return False
    if advice := response.headers.get("x-should-retry"):
        return bool(advice == "true")
    passing = response.status_code in _RETRIED or response.is_server_error
    return passing and "insufficient_quota" not in response.text


def _asked_wait(headers: httpx.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
