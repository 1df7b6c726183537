"""The pi coding agent."""

from turnfold_core.hosts.base import Host, Kind, Tool

HOST = Host(
    "pi",
    tools={
        "read": Tool(Kind.READ, "path"),
        "grep": Tool(Kind.SEARCH, "pattern"),
        "find": Tool(Kind.SEARCH, "pattern"),
        "ls": Tool(Kind.SEARCH, "path"),
        "edit": Tool(Kind.EDIT, "path"),
        "write": Tool(Kind.EDIT, "path"),
        "bash": Tool(Kind.SHELL, "command"),
        "powershell": Tool(Kind.SHELL, "command"),
    },
    notices=(r"The conversation history before this point was compacted",),
    media_captions=(r"Attached \S+ from tool result", r"Tool result image"),
    wrappers=(r"\nCommand exited with code (?P<exit>\d+)\s*\Z",),
    confirmations=(r"Successfully (?:replaced|wrote) ",),
)
