"""Finds the AWS key with which another program signs, by botocore's usual chain.

The chain reads the process's environment and starts the user's own helpers, while one proxy serves
agents with different logins. So it runs in a process of its own, with that agent's variables:
`python -m turnfold_core.routes.aws_login` prints the key.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from math import inf
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from turnfold_core.routes.sigv4 import AwsKey, CannotSign, Signature, Signer, check_installed

_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_PATIENCE_SECONDS = 120  # a helper may wait for the user to unlock a vault
_MARGIN_SECONDS = 60
_FAILURE_SECONDS = 30  # a search that finds nothing is slow, and would delay every request
_KEPT_LOGINS = 64


class _Failure(NamedTuple):
    cause: str
    expires: float


class AwsLogins:
    """Keeps keys in memory until they expire, or until the program signs with another."""

    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], AwsKey | _Failure] = {}
        self._looking = asyncio.Lock()  # an agent opens with several requests at once

    async def signature(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """The headers that replace a stale signature, if `headers` hold one."""
        signer = await self.signer(headers)
        return await signer.headers(method, url, headers, body) if signer else {}

    async def signer(self, headers: Mapping[str, str]) -> Signer | None:
        """Signs with the very key that signed `headers`, which must be this process's own."""
        if not (signature := Signature.of(headers)):
            return None
        signer = await self.signer_for_login(signature, os.environ)
        if signer.key.id != signature.key_id:
            raise _another_key()
        return signer

    async def signer_for_login(self, signature: Signature, variables: Mapping[str, str]) -> Signer:
        """Signs for the login that `variables` name, which are known to be the sender's.

        A role or a single sign-on gives each process a temporary key of its own, so any will do.
        """
        check_installed()
        key_id, secret, token = (variables.get(name, "") for name in _KEY_VARIABLES)
        if key_id == signature.key_id:
            return Signer(signature, AwsKey(key_id, secret, token or None))
        # The sender passed over those variables, as the JavaScript SDK does for a named profile.
        others = {name: value for name, value in variables.items() if name not in _KEY_VARIABLES}
        key = await self._key(signature.key_id, others)
        if key.id != signature.key_id and not (key.token and signature.is_temporary):
            raise _another_key()
        return Signer(signature, key)

    async def _key(self, senders_id: str, variables: Mapping[str, str]) -> AwsKey:
        login = (senders_id, *sorted(pair for pair in variables.items() if "AWS" in pair[0]))
        if not (found := self._unexpired(login)):
            async with self._looking:
                found = self._found[login] = self._unexpired(login) or await _look_up(variables)
                if len(self._found) > _KEPT_LOGINS:
                    del self._found[next(iter(self._found))]
        if isinstance(found, _Failure):
            raise CannotSign(f"botocore found no AWS key ({found.cause}); sign in to AWS again")
        return found

    def _unexpired(self, login: tuple[object, ...]) -> AwsKey | _Failure | None:
        found = self._found.get(login)
        return found if found and found.expires > time.time() + _MARGIN_SECONDS else None


def _another_key() -> CannotSign:
    return CannotSign(
        "the request is signed with an AWS key that its environment and profile do not lead to;"
        " export that key as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
    )


async def _look_up(variables: Mapping[str, str]) -> AwsKey | _Failure:
    # The variables go by stdin, since an agent's PYTHONPATH or PYTHONHOME could break this Python.
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        "-m",
        __name__,
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        start_new_session=True,  # with no terminal, so that it cannot ask for an MFA code
    )
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            output, _ = await process.communicate(json.dumps(dict(variables)).encode())
        found = json.loads(output)
    except (TimeoutError, ValueError):
        found = "it gave no answer"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if isinstance(found, str):
        return _Failure(found, time.time() + _MARGIN_SECONDS + _FAILURE_SECONDS)
    return AwsKey(**found)


def _from_chain() -> AwsKey | str:
    """The key, or the kind of failure. An error's own text may quote a helper's output."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import get_session

    try:
        if not (credentials := get_session().get_credentials()):
            return "there is no login"
        frozen = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError, OSError) as error:
        return type(error).__name__
    expiry = getattr(credentials, "_expiry_time", None)  # botocore has no public name for it
    expires = expiry.timestamp() if expiry else inf
    return AwsKey(frozen.access_key or "", frozen.secret_key or "", frozen.token, expires)


if __name__ == "__main__":
    given = json.load(sys.stdin)
    os.environ.clear()
    os.environ.update(given)
    outcome = _from_chain()
    print(json.dumps(outcome if isinstance(outcome, str) else asdict(outcome)))
