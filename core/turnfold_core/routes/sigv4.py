"""AWS's Signature Version 4: reading a request's, checking it, and making another."""

import asyncio
import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from math import inf
from typing import Any, NamedTuple, Self

from turnfold_core.formats.base import Unreadable

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/\s]+)/\d{8}/([a-z0-9-]+)/([a-z0-9-]+)/aws4_request,"
    r" ?SignedHeaders=([^,\s]+), ?Signature=([0-9a-f]{64})"
)
_BODY_HASH = "x-amz-content-sha256"
# Others, such as the length and the encodings, are the HTTP client's to set after us.
_SIGNED_HEADERS = ("x-amz", "anthropic-", "content-type")


class CannotSign(Unreadable):
    """Its text names the cause and the fix, and holds no secret."""


@dataclass(frozen=True)
class AwsKey:
    id: str
    secret: str = field(repr=False)
    token: str | None = field(default=None, repr=False)  # only a temporary key has one
    expires: float = inf  # seconds since the epoch


class Signature(NamedTuple):
    key_id: str
    region: str
    service: str
    header_names: str
    digest: str
    is_temporary: bool

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Self | None:
        """None for a request that is not signed. Headers' names are in lower case."""
        if not (found := _AUTHORIZATION.fullmatch(headers.get("authorization", ""))):
            return None
        key_id, region, service, names, digest = found.groups()
        return cls(key_id, region, service, names, digest, "x-amz-security-token" in headers)


@dataclass(frozen=True)
class Signer:
    """Signs for the region and the service that a request was first signed for."""

    original: Signature
    key: AwsKey

    async def headers(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """The headers to set on the request."""
        return await asyncio.to_thread(self._headers, method, url, headers, body)

    def _headers(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        signed = {
            name: value for name, value in headers.items() if name.startswith(_SIGNED_HEADERS)
        }
        auth, request = self._prepared(method, url, signed | {_BODY_HASH: _hash(body)})
        auth.add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def made_original(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether this request's signature is this key's, so that its sender has the secret."""
        signed = {name: headers.get(name, "") for name in self.original.header_names.split(";")}
        if _BODY_HASH in signed and signed[_BODY_HASH] != _hash(body):
            return False
        auth, request = self._prepared(method, url, signed, body)
        request.context["timestamp"] = headers.get("x-amz-date", "")
        text = auth.string_to_sign(request, auth.canonical_request(request))
        return hmac.compare_digest(auth.signature(text, request), self.original.digest)

    def _prepared(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[Any, Any]:
        from botocore.auth import SigV4Auth  # an extra, and slow to load
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        credentials = Credentials(self.key.id, self.key.secret, self.key.token)
        auth = SigV4Auth(credentials, self.original.service, self.original.region)
        return auth, AWSRequest(method, url, headers, body)


def check_installed() -> None:
    if not find_spec("botocore"):
        raise CannotSign(
            "signing requests for AWS needs botocore: install turnfold with its extra,"
            " `turnfold[aws]`"
        )


def _hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
