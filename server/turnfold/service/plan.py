"""What a service is to serve."""

import json
import os
import re
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
ERROR_TYPE = "turnfold_proxy_error"  # marks an error as ours and not the upstream's
# These say where the settings and the store are. Codex hides them from the programs that it starts.
_LOCATION_VARIABLES = ("TURNFOLD_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
_ADDRESS = re.compile(r"https?://127\.0\.0\.1:(\d+)/(turnfold-[0-9a-f]{16})")


class ProxyAddress(NamedTuple):
    port: int
    prefix: str


def proxy_address(url: object) -> ProxyAddress | None:
    """Takes apart a base URL that turnfold gave an agent, on any machine. None for any other."""
    found = _ADDRESS.fullmatch(str(url))
    return ProxyAddress(int(found[1]), found[2]) if found else None


@dataclass(frozen=True)
class Forwarding:
    """Where one agent's requests go."""

    upstream: str
    host: str | None = None
    """Only this agent's requests are folded. The programs that it starts inherit its base URL."""
    upstream_by_header: dict[str, str] = field(default_factory=dict)
    """Where a request goes instead if it has that header."""
    folder: str | None = None
    """The working folder of requests that name none."""
    prefix: str = field(default_factory=lambda: f"turnfold-{os.urandom(8).hex()}")
    """Begins the path of each request. Other users of the machine cannot guess it."""
    program: str | None = None
    """The agent's command, by which `peers` tells its processes from any other."""
    route: str | None = None
    """The cloud's name in `turnfold_core.routes`, which the upstream's URL may not tell."""
    scheme: str = "http"
    """How the agent speaks to the proxy."""

    @property
    def upstreams(self) -> tuple[str, ...]:
        return self.upstream, *self.upstream_by_header.values()

    @property
    def destination(self) -> str:
        """For the user to read. Without a query, which may hold a key."""
        return " or ".join(url.partition("?")[0] for url in self.upstreams)

    def fault(self) -> str | None:
        """Why nothing can be sent to the upstream."""
        try:
            parts = urlsplit(self.upstream)
            _ = parts.port
        except ValueError as error:
            return f"the upstream is not a URL: {error}"
        if parts.scheme not in ("http", "https") or not parts.hostname:
            return "the upstream must be an http:// or https:// URL"
        if proxy_address(self.upstream):
            return (
                f"{self.upstream} is left over from an earlier setup; take it out of the settings"
            )
        if "@" in parts.netloc:
            return "the upstream cannot hold a password: the agent's own key is sent on"
        return None

    def address(self, port: int) -> str:
        """The base URL to give the agent."""
        return f"{self.scheme}://{LOOPBACK}:{port}/{self.prefix}"

    def is_named_by(self, url: str) -> bool:
        return url.endswith(f"/{self.prefix}")


def current_locations() -> dict[str, str]:
    return {name: os.environ[name] for name in _LOCATION_VARIABLES if name in os.environ}


@dataclass(frozen=True)
class ServicePlan:
    port: int
    routes: dict[str, Forwarding]
    owner: int | None = None
    """The id of the process with which the service ends."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Laid over the settings files."""
    python: str = sys.executable
    locations: dict[str, str] = field(default_factory=current_locations)

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = json.loads(text)
        routes = {name: Forwarding(**route) for name, route in fields["routes"].items()}
        return cls(**{**fields, "routes": routes})

    def dump(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def address(self, name: str) -> str:
        return self.routes[name].address(self.port)

    def folders(self) -> set[Path]:
        """The settings folders of the agents that are set up."""
        return {Path(key.partition("\0")[0]) for key in self.routes}

    def serving(self, folder: Path, forwardings: dict[str, Forwarding]) -> Self:
        """Returns the plan with those forwardings for the agent whose settings are in `folder`."""
        others = {k: one for k, one in self.routes.items() if k.partition("\0")[0] != str(folder)}
        own = {f"{folder}\0{name}".rstrip("\0"): one for name, one in forwardings.items()}
        return replace(self, routes=others | own)

    def use_locations(self) -> None:
        """Makes this process find the settings and the store where the plan's author did."""
        for name in _LOCATION_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(self.locations)

    def has_lost_its_owner(self) -> bool:
        try:
            if self.owner:
                os.kill(self.owner, 0)
        except OSError:
            return True
        return False
