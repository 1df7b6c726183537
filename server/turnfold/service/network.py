"""The variables by which a company's network reaches into agents and into the proxy."""

import os

from turnfold.service.plan import LOOPBACK

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def exempt_hosts() -> str:
    return _value("NO_PROXY")


def sends_loopback_to_a_proxy() -> bool:
    """An agent would then hand that proxy its key, in the clear, and never reach ours."""
    exempt = exempt_hosts().replace(",", " ").split()
    return any(map(_value, PROXY_VARIABLES)) and not {LOOPBACK, "*"}.intersection(exempt)


def _value(name: str) -> str:
    return os.environ.get(name.lower()) or os.environ.get(name, "")
