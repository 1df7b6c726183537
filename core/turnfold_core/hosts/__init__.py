"""What is known about each agent, as data: its tools, and the marks that it leaves in a request.

A body does not say which agent sent it, so a call is looked up in every host's table. It is
known only if both its exact name and the argument that the table expects are there. Anything else
is an unknown tool, about which nothing is assumed.

Behind the proxy, headers do say which agent it is. `callers.py` reads the session, the working
folder and side requests from them, by each host's `Requests`.

To add a host, write a module that defines `HOST`, and list it in `HOSTS`.
"""

import re
from collections.abc import Iterable
from typing import Any

from turnfold_core.conversation.message import Origin
from turnfold_core.hosts import claude_code, codex, gemini_cli, mini_swe_agent, opencode, pi
from turnfold_core.hosts.base import Host, Kind, Tool

HOSTS = (
    claude_code.HOST,
    codex.HOST,
    gemini_cli.HOST,
    mini_swe_agent.HOST,
    opencode.HOST,
    pi.HOST,
    opencode.VERSION_2,
)


def _opening(patterns: Iterable[str], then: str = "") -> re.Pattern[str]:
    return re.compile(rf"\s*(?:{'|'.join(patterns)}){then}")


_REMINDER = _opening(pattern for host in HOSTS for pattern in host.reminders)
_NOTICE = _opening(pattern for host in HOSTS for pattern in host.notices)
_CAPTION = _opening((pattern for host in HOSTS for pattern in host.media_captions), r"\W*$")


def tool_of(name: str, arguments: Any) -> tuple[Tool, list[Host]]:
    """What a call's tool does, and the hosts that it may belong to."""
    matches = [
        (tool, host)
        for host in HOSTS
        if (tool := host.tools.get(name)) and _has_subject(tool, arguments)
    ]
    return matches[0][0] if matches else Tool(Kind.OTHER), [host for _, host in matches]


def origin_of(text: str) -> Origin:
    """Who wrote a text that stands in the user's role."""
    if _CAPTION.match(text):
        return Origin.CAPTION
    if _REMINDER.match(text):
        return Origin.REMINDER if text.rstrip().endswith(">") else Origin.NOTICE
    return Origin.NOTICE if _NOTICE.match(text) else Origin.AUTHOR


def _has_subject(tool: Tool, arguments: Any) -> bool:
    if isinstance(arguments, dict):
        return not tool.subject or tool.subject in arguments
    return tool.subject == "input"  # a free-form tool's whole argument
