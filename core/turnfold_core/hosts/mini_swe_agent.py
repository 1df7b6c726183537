"""mini-SWE-agent."""

from turnfold_core.hosts.base import Host, Kind, Tool

HOST = Host(
    "mini-SWE-agent",
    tools={"bash": Tool(Kind.SHELL, "command")},
    wrappers=(r"\A<returncode>(?P<exit>-?\d+)</returncode>\n(?:<output>\n)?", r"</output>\s*\Z"),
)
