"""Where Claude Code sends its requests when its variables choose a cloud.

A hook loads this before every prompt, so it leaves `turnfold_core.routes` unimported.
"""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple

from turnfold.agents.documents import CannotConnect

Variables = Mapping[str, Any]

_BEDROCK_URL = "ANTHROPIC_BEDROCK_BASE_URL"
_MANTLE_URL = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"
_VERTEX_URL = "ANTHROPIC_VERTEX_BASE_URL"
_FOUNDRY_URL = "ANTHROPIC_FOUNDRY_BASE_URL"
_FOUNDRY_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"
_SECOND_AWS_REGION = "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"
_SERVED = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY")
_NOT_SERVED = ("ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_AWS_REGION_IN_URL = re.compile(r"(?<=\.)[a-z0-9-]+(?=\.(?:amazonaws\.com|api\.aws)\b)")

# These decide which server gets the user's key.
SERVER_VARIABLES = (
    *(_BEDROCK_URL, _MANTLE_URL, _VERTEX_URL, _FOUNDRY_URL, _FOUNDRY_RESOURCE),
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in _SERVED),
)


class ChosenCloud(NamedTuple):
    title: str
    route: str
    """Its name in `turnfold_core.routes`."""
    variable: str
    """Takes the proxy's address."""
    upstream: str
    variables: Mapping[str, str] = {}
    """What else Claude Code must be given with that address."""
    is_signed: bool = False

    def is_served_by(self, upstream: str) -> bool:
        """A signature names its region, and the proxy follows that."""
        ours, theirs = self.upstream.rstrip("/"), upstream.rstrip("/")
        if self.is_signed:
            return _AWS_REGION_IN_URL.sub("", ours) == _AWS_REGION_IN_URL.sub("", theirs)
        return ours == theirs


def chosen(variables: Variables) -> list[ChosenCloud]:
    """Empty for Anthropic's own API. Bedrock's two endpoints can be in use together."""
    for switch in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _NOT_SERVED):
        if _is_on(variables, switch):
            raise CannotConnect(f"{switch} is set, and turnfold does not read those requests")
    readers = zip(_SERVED, (_bedrock, _mantle, _vertex, _foundry), strict=True)
    return [
        read(variables) for cloud, read in readers if _is_on(variables, f"CLAUDE_CODE_USE_{cloud}")
    ]


def check_login(variables: Variables, settings: Mapping[str, Any]) -> None:
    """Raises `CannotConnect` if the proxy could not sign as Claude Code does."""
    if not any(cloud.is_signed for cloud in chosen(variables)):
        return
    if settings.get("awsCredentialExport"):
        raise CannotConnect(
            "the key from awsCredentialExport reaches only Claude Code; make that command an AWS"
            " profile's credential_process"
        )
    if not find_spec("botocore"):
        raise CannotConnect("Bedrock needs botocore; install turnfold as `turnfold[aws]`")


def _bedrock(variables: Variables) -> ChosenCloud:
    is_signed = _signs(variables, "BEDROCK")
    upstream = variables.get(_BEDROCK_URL) or (
        f"https://bedrock-runtime.{_aws_region(variables, is_signed)}.amazonaws.com"
    )
    return ChosenCloud("Bedrock", "bedrock", _BEDROCK_URL, str(upstream), is_signed=is_signed)


def _mantle(variables: Variables) -> ChosenCloud:
    is_signed = _signs(variables, "MANTLE")
    upstream = variables.get(_MANTLE_URL) or (
        f"https://bedrock-mantle.{_aws_region(variables, is_signed)}.api.aws/anthropic"
    )
    return ChosenCloud("Mantle", "bedrock-mantle", _MANTLE_URL, str(upstream), is_signed=is_signed)


def _vertex(variables: Variables) -> ChosenCloud:
    """Each model may have a region of its own. A request's path names it, and the proxy follows."""
    upstream = variables.get(_VERTEX_URL) or "https://aiplatform.googleapis.com/v1"
    return ChosenCloud("Vertex", "vertex", _VERTEX_URL, str(upstream))


def _foundry(variables: Variables) -> ChosenCloud:
    if upstream := variables.get(_FOUNDRY_URL):
        return ChosenCloud("Foundry", "foundry", _FOUNDRY_URL, str(upstream))
    upstream = f"https://{_label(variables, _FOUNDRY_RESOURCE)}.services.ai.azure.com/anthropic"
    # Claude Code refuses to have both a resource and a base URL.
    return ChosenCloud("Foundry", "foundry", _FOUNDRY_URL, upstream, {_FOUNDRY_RESOURCE: ""})


def _signs(variables: Variables, cloud: str) -> bool:
    is_skipped = _is_on(variables, f"CLAUDE_CODE_SKIP_{cloud}_AUTH")
    return not (is_skipped or variables.get("AWS_BEARER_TOKEN_BEDROCK"))


def _aws_region(variables: Variables, is_signed: bool) -> str:
    """Without a signature to name its region, every request goes to this one."""
    name = next(filter(variables.get, ("AWS_REGION", "AWS_DEFAULT_REGION")), None)
    if is_signed and not name:
        return "us-east-1"
    region = _label(variables, name or "AWS_REGION")
    if not is_signed and (variables.get(_SECOND_AWS_REGION) or region) != region:
        raise CannotConnect(f"{_SECOND_AWS_REGION} names a second region, and a token names none")
    return region


def _label(variables: Variables, name: str) -> str:
    """A value that becomes part of a host's name."""
    if not re.fullmatch(r"[A-Za-z0-9-]+", value := str(variables.get(name) or "")):
        raise CannotConnect(f"{name} is not a plain name" if value else f"{name} is not set")
    return value


def _is_on(variables: Variables, switch: str) -> bool:
    return str(variables.get(switch, "")).lower() in ("1", "true", "yes", "on")
