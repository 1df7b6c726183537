"""Checks an AWS Signature Version 4 by the published algorithm, with none of botocore's code."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, quote

from .model import Refused, Request

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/(?P<scope>\S+), ?"
    r"SignedHeaders=(?P<names>\S+), ?Signature=(?P<signature>\w+)"
)
LARGEST_SKEW_SECONDS = 300


class Key(NamedTuple):
    secret: str
    token: str | None = None


def signer_of(
    request: Request, target: str, keys: Mapping[str, Key], region: str, service: str
) -> str:
    """The id of the key that signed a request. `target` is its path and query, as they came."""
    headers = request.headers
    if not (claim := AUTHORIZATION.fullmatch(headers.get("authorization", ""))):
        raise _denied("Missing Authentication Token")
    key = keys.get(claim["key"])
    if not key or key.token != headers.get("x-amz-security-token"):
        raise _denied("The security token included in the request is invalid.")
    time = headers.get("x-amz-date", "")
    skew = datetime.now(UTC) - datetime.strptime(time, "%Y%m%dT%H%M%S%z")
    if abs(skew.total_seconds()) > LARGEST_SKEW_SECONDS:
        raise _denied("Signature expired")
    if claim["scope"] != f"{time[:8]}/{region}/{service}/aws4_request":
        raise _denied(f"Credential should be scoped to {region} and {service}.")
    names, payload = claim["names"].split(";"), _sha256(request.raw)
    if not {"host", "x-amz-date"} <= {*names} <= headers.keys():
        raise _denied("The signed headers are not those of the request.")
    if headers.get("x-amz-content-sha256", payload) != payload:
        raise _denied("The provided 'x-amz-content-sha256' header does not match the body.")

    path, _, query = target.partition("?")
    pairs = [(quote(k, safe=""), quote(v, safe="")) for k, v in parse_qsl(query, True)]
    canonical = [
        request.method,
        quote(path),  # escaped a second time, as for every service but S3
        "&".join(f"{name}={value}" for name, value in sorted(pairs)),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
        claim["names"],
        payload,
    ]
    text = ["AWS4-HMAC-SHA256", time, claim["scope"], _sha256("\n".join(canonical).encode())]
    digest = f"AWS4{key.secret}".encode()
    for part in (*claim["scope"].split("/"), "\n".join(text)):
        digest = hmac.digest(digest, part.encode(), "sha256")
    if digest.hex() != claim["signature"]:
        raise _denied("The request signature we calculated does not match the one you provided.")
    return claim["key"]


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _denied(message: str) -> Refused:
    return Refused(message, status=403)
