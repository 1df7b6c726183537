"""OpenCode. Its two versions give tools the same names and different arguments."""

from turnfold_core.hosts.base import Host, Kind, Tool

HOST = Host(
    "OpenCode",
    tools={
        "read": Tool(Kind.READ, "filePath"),
        "glob": Tool(Kind.SEARCH, "pattern"),
        "grep": Tool(Kind.SEARCH, "pattern"),
        "list": Tool(Kind.SEARCH, "path"),
        "edit": Tool(Kind.EDIT, "filePath"),
        "write": Tool(Kind.EDIT, "filePath"),
        "apply_patch": Tool(Kind.EDIT, "patchText"),
        "bash": Tool(Kind.SHELL, "command"),
        "skill": Tool(Kind.SKILL, "name"),
        "question": Tool(Kind.QUESTION, "questions"),
    },
    media_captions=(r"Attached \S+ from tool result",),
    appended=(r"\n<system-reminder>(?s:.*)</system-reminder>\s*\Z",),
    confirmations=(
        r"(?:Edit applied|Wrote file) successfully\.\s*\Z",
        r"Success\. Updated the following files",
    ),
    rejections=(r"(?:Error: )?The user rejected permission",),
)

VERSION_2 = Host(
    "OpenCode",
    tools={
        "read": Tool(Kind.READ, "path"),
        "glob": Tool(Kind.SEARCH, "pattern"),
        "grep": Tool(Kind.SEARCH, "pattern"),
        "edit": Tool(Kind.EDIT, "path"),
        "write": Tool(Kind.EDIT, "path"),
        "patch": Tool(Kind.EDIT, "patchText"),
        "shell": Tool(Kind.SHELL, "command"),
        "skill": Tool(Kind.SKILL, "id"),
        "question": Tool(Kind.QUESTION, "questions"),
    },
    reminders=(r"<system-(?:reminder|update)>",),
    notices=(
        r"<shell id=|<subagent sessionID=|<skill_content name=|<conversation-checkpoint>",
        r"The following shell command was executed by the user:",
    ),
    media_captions=(r"Attached media from tool result",),
    wrappers=(r"(?:^|\n)Exited with code (?P<exit>\d+)\Z",),
    confirmations=(
        r"Edited .+ \(\d+ replacements?\)\s*\Z",
        r"(?:Created|Wrote) file successfully: .+\s*\Z",
        r"Success\. Updated the following files",
    ),
    rejections=(r"(?:\{.{0,60})?The user (?:declined this tool call|dismissed this question)",),
    still_running=(r"Command moved to the background \(shell ID",),
)
