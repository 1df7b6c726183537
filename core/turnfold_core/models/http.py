"""turnfold's own requests: how they are sent, retried and explained when they fail."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import BodyReader
from turnfold_core.formats.errors import message_of
from turnfold_core.routes import DIRECT, recognise
from turnfold_core.routes.aws_login import AwsLogins
from turnfold_core.routes.sigv4 import CannotSign
from turnfold_core.runtime.masking import MASK
from turnfold_core.runtime.network import Clients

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
        self._clients = Clients()
        self.aws_logins = AwsLogins()

    async def send(
        self, url: str, headers: Mapping[str, str], body: object = None, *, seconds: float
    ) -> httpx2.Response:
        """One attempt, whatever its status: a POST with a body, a GET without."""
        try:
            client = self._clients.for_url(httpx2.URL(url))
            async with asyncio.timeout(seconds):
                headers, content = await self._request(url, headers, body)
                method = "GET" if content is None else "POST"
                return await client.request(method, url, headers=headers, content=content)
        except CannotSign as error:
            raise ModelError(str(error), 403) from None
        except TimeoutError:
            raise ModelError(f"no answer within {seconds:g} s", 408) from None
        except (httpx2.LocalProtocolError, UnicodeError):
            raise ModelError("a key or header holds characters that HTTP forbids", 400) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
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
        await self._clients.close()

    async def _request(
        self, url: str, headers: Mapping[str, str], body: object
    ) -> tuple[dict[str, str], bytes | None]:
        """The headers and the content, as the route to `url` wants them."""
        if body is None:
            return {**headers, **await self.aws_logins.signature("GET", url, headers, b"")}, None
        content, headers = jsontext.encode(body), {**headers, "content-type": "application/json"}
        if (address := recognise(url)) and address.route is not DIRECT:
            adapted = address.route.own_body(BodyReader().read(content))
            content = jsontext.encode(address.route.with_headers(adapted, headers, {})[0])
        return headers | await self.aws_logins.signature("POST", url, headers, content), content


def refusal(response: httpx2.Response) -> ModelError:
    text = response.text
    # Some providers quote the key that they refuse, and it may have no shape that we know.
    for name, value in response.request.headers.items():
        if _SECRET_HEADER.search(name) and len(secret := value.rpartition(" ")[2]) > 5:
            text = text.replace(secret, MASK)
    why = "a redirect, which is not followed" if response.is_redirect else message_of(text)
    return ModelError(f"HTTP {response.status_code}: {why}", response.status_code)


def _text(response: httpx2.Response) -> str:
    if not response.is_success:
        raise refusal(response)
    return response.text


def _is_passing(response: httpx2.Response) -> bool:
    if response.is_success:
        return False
    if advice := response.headers.get("x-should-retry"):
        return bool(advice == "true")
    passing = response.status_code in _RETRIED or response.is_server_error
    return passing and "insufficient_quota" not in response.text


def _asked_wait(headers: httpx2.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
