"""What `run` and `setup` need to know of an agent."""

import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from turnfold.agents.documents import Document
from turnfold.agents.edits import SettingEdit, SetupRecord
from turnfold.service.control import Service
from turnfold.service.plan import Forwarding, ServicePlan

if TYPE_CHECKING:
    import psutil

# Without -P, Python would import modules from the project that the agent is working on.
TURNFOLD = (sys.executable, "-P", "-m", "turnfold")
MCP_NAME = "turnfold"


class Invocation(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]


class Wishes(NamedTuple):
    waives_policy: bool = False
    """The user accepts the agent's `lapse`."""
    status_line: bool = False
    key_variables: Sequence[str] = ()
    """The variables that hold the keys of turnfold's own providers."""


class Agent:
    name: str
    """Its command."""
    title: str
    """Its name in `turnfold_core.hosts`."""
    if_unseen = "run `turnfold doctor`"
    """What to do if its model requests do not reach turnfold."""
    compacting = "run /compact"
    """How its user shortens a session's history."""

    def resuming(self, session_id: str) -> str:
        """The command that takes a session up again."""
        return self.name

    def chosen_window(self) -> int | None:
        """The context window that its settings give, which its requests do not show."""
        return None


class PluginAgent(Agent, ABC):
    """One that needs no proxy, because a plugin hands its requests to a sidecar."""

    @abstractmethod
    def invocation(self, program: str, arguments: Sequence[str], folder: Path) -> Invocation:
        """How to start it with the plugin. `folder` is private, and lasts until the agent ends."""


class ProxiedAgent(Agent, ABC):
    @abstractmethod
    def forwardings(self, arguments: Sequence[str]) -> dict[str, Forwarding]:
        """Where it would send its requests. Raises `CannotConnect` rather than guess."""

    @abstractmethod
    def invocation(
        self, arguments: Sequence[str], service: Service, plan: ServicePlan, wishes: Wishes
    ) -> Invocation:
        """How to start it so that it uses those forwardings."""

    def lapse(self, forwardings: Iterable[Forwarding]) -> str | None:
        """What the user's organisation would lose if its requests took those forwardings."""
        return None

    def variables_in(self, process: "psutil.Process") -> Mapping[str, str]:
        """The variables that a running one goes by."""
        return process.environ()


class ConfigurableAgent(ProxiedAgent):
    """One that `turnfold setup` can connect."""

    caveats: tuple[str, ...] = ()
    """What the user should know before connecting it."""
    can_be_kept_warm = False

    def lacks_status_line(self) -> bool:
        """Whether it could show one of ours, and has none of the user's."""
        return False

    @abstractmethod
    def folder(self) -> Path:
        """Where its settings are."""

    @abstractmethod
    def files(self) -> list[Path]:
        """The settings files that setup edits."""

    @abstractmethod
    def lasting_forwardings(self) -> dict[str, Forwarding]:
        """Where it sends its requests when nothing on the command line or in a project says."""

    @abstractmethod
    def base_url(self, name: str) -> object:
        """What its settings now give as the base URL that the forwarding `name` stands in for."""

    @abstractmethod
    def edits(
        self, forwardings: dict[str, Forwarding], port: int, service: Service, wishes: Wishes
    ) -> list[SettingEdit]:
        """What connects it. Raises `CannotConnect` if it could not be kept connected."""

    def prepare(self, service: Service) -> None:
        """Writes whatever those edits expect to find in the service's folder."""

    @abstractmethod
    def undo_setup(self, path: Path, document: Document) -> None:
        """Takes any setup out of a settings file, whether it was made here or copied here."""

    @abstractmethod
    def bypass(self, record: SetupRecord) -> str | None:
        """Why its requests would not reach the proxy now, though every edit is in place."""


def mcp_server(service: Service, *options: str) -> dict[str, Any]:
    command, *arguments = *TURNFOLD, "mcp", "--proxy", str(service.folder), *options
    return {"command": command, "args": arguments}


def hook(module: str, service: Service, *arguments: str, or_else: str = "") -> Document:
    """A hook that runs one of our modules, in the form that Claude Code and Codex share."""
    command = shlex.join([sys.executable, "-P", "-m", module, str(service.folder), *arguments])
    failing = f" || {{ {or_else}; }}" if or_else else ""
    return {"hooks": [{"type": "command", "command": command + failing}]}


def home_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


class Option(NamedTuple):
    value: str
    place: slice


def options(arguments: Sequence[str], names: Collection[str]) -> Iterator[Option]:
    """Each use of an option: `--name VALUE`, `--name=VALUE`, or for a short one `-nVALUE`."""
    for n, argument in enumerate(arguments):
        name, is_joined, value = argument.partition("=")
        if argument == "--":
            return
        if argument in names and n + 1 < len(arguments):
            yield Option(arguments[n + 1], slice(n, n + 2))
        elif is_joined and name in names:
            yield Option(value, slice(n, n + 1))
        elif argument[:2] in names and argument[2:]:
            yield Option(argument[2:], slice(n, n + 1))
