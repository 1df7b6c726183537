"""What a URL tells about where a server is, and which variables say whom to trust."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_LOCAL_NAMES = (".local", ".lan", ".home.arpa", "host.docker.internal")


@lru_cache(256)
def _host(url: str) -> str | IPv4Address | IPv6Address:
    try:
        # A backslash ends the host for some parsers and not for others.
        name = "" if "\\" in url else urlsplit(url).hostname or ""
    except ValueError:
        return ""
    try:
        return ip_address(name)
    except ValueError:
        return name


def is_loopback(url: str) -> bool:
    host = _host(url)
    return host == "localhost" if isinstance(host, str) else host.is_loopback


def is_local(url: str) -> bool:
    """On this machine or its own network."""
    host = _host(url)
    return is_loopback(url) or (
        host.endswith(_LOCAL_NAMES) if isinstance(host, str) else host.is_private
    )


def server_root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")


def server_key(url: str) -> str:
    """The same for every usual spelling of one server's address."""
    return server_root(url).lower().replace("//localhost", "//127.0.0.1", 1)


def same_server(one: str, other: str) -> bool:
    return server_key(one) == server_key(other)
