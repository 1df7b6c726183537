"""HTTP clients that reach a server as the user's agent would: by its proxy, with its roots."""

import os
import ssl
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy

import certifi
import httpx2

from turnfold_core.runtime.urls import CERTIFICATE_VARIABLES, is_loopback

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 60  # a step's tools often run for longer than httpx2 would keep a connection


class Clients:
    """They follow no redirect, so a key goes only where it was meant to."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, str], httpx2.AsyncClient] = {}

    def for_url(self, url: httpx2.URL) -> httpx2.AsyncClient:
        """It waits for an answer without limit, since a model may think for a long time."""
        # A conversation with a model on this machine must not leave it through a proxy.
        is_remote = not is_loopback(str(url))
        if (kind := (is_remote, url.scheme)) not in self._clients:
            self._clients[kind] = _client(url.scheme, uses_proxies=is_remote)
        return self._clients[kind]

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()


def _client(scheme: str, *, uses_proxies: bool) -> httpx2.AsyncClient:
    _spell_out_socks()
    try:
        return httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
            # A cookie would tie one call to the next, and reach other ports of the same host.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            trust_env=uses_proxies,
            verify=_trusted(scheme),
        )
    except (ValueError, httpx2.InvalidURL):  # its text would quote the proxy's password
        raise httpx2.ProxyError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http, https or socks5 URL"
        ) from None


def _spell_out_socks() -> None:
    """GNOME's settings export `socks://`, which httpx2 refuses."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)


def _trusted(scheme: str) -> ssl.SSLContext:
    """Whatever the agent would have trusted: the usual roots, the system's and a company's own."""
    if scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the roots takes a while
    context = ssl.create_default_context(cafile=certifi.where())
    context.load_default_certs()
    for file in filter(None, map(os.environ.get, CERTIFICATE_VARIABLES)):
        with suppress(OSError):
            context.load_verify_locations(file)
    return context
