"""Whose requests the proxy signs for AWS, and with which key.

A signature spends the user's login, and any local program may know the proxy's address. So the
sender must be the very agent that the address is for, or show that it has the key already.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import psutil
from starlette.exceptions import HTTPException
from starlette.requests import Request

from turnfold.agents import AGENTS
from turnfold.agents.base import ProxiedAgent
from turnfold.service import peers
from turnfold.service.plan import Forwarding
from turnfold_core.routes.aws_login import AwsLogins
from turnfold_core.routes.sigv4 import CannotSign, Signature, Signer


class Signers:
    def __init__(self) -> None:
        self._logins = AwsLogins()

    async def for_request(
        self, request: Request, body: bytes, forwarding: Forwarding
    ) -> Signer | None:
        """None for a request that came unsigned, and so goes on unsigned."""
        if not (signature := Signature.of(request.headers)):
            return None
        try:
            if variables := await asyncio.to_thread(_agents_variables, request, forwarding):
                return await self._logins.signer_for_login(signature, variables)
            signer = await self._logins.signer(request.headers)
        except CannotSign as error:
            raise HTTPException(HTTPStatus.FORBIDDEN, str(error)) from None
        as_signed = request.method, _url_as_sent(request), request.headers, body
        if signer is None or not await asyncio.to_thread(signer.made_original, *as_signed):
            raise HTTPException(HTTPStatus.FORBIDDEN, "the request's AWS signature is not valid")
        return signer


def _agents_variables(request: Request, forwarding: Forwarding) -> Mapping[str, str] | None:
    """None unless the request comes from the agent that `forwarding` is for."""
    agent, ends = AGENTS.get(forwarding.program or ""), request.scope
    if not isinstance(agent, ProxiedAgent):
        return None
    with suppress(psutil.Error, OSError):
        if process := peers.agent_at(forwarding.program, ends["client"], ends["server"]):
            return agent.variables_in(process)
    return None


def _url_as_sent(request: Request) -> str:
    """Starlette's own has lost the path's escapes, which a signature covers."""
    path, query = (request.scope[part].decode() for part in ("raw_path", "query_string"))
    return f"{request.url.scheme}://{request.headers['host']}{path}?{query}"
