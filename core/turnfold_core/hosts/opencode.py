"""OpenCode."""

from turnfold_core.hosts.base import Host, Kind, Tool

HOST = Host(
    "OpenCode",
    tools={
        "read": Tool(Kind.READ, "filePath"),
        "glob": Tool(Kind.SEARCH, "pattern"),
        "grep": Tool(Kind.SEARCH, "pattern"),
        "list": Tool(Kind.SEARCH, "path"),
        "edit": Tool(Kind.EDIT, "filePath", ("oldString", "newString")),
        "write": Tool(Kind.EDIT, "filePath"),
        "apply_patch": Tool(Kind.EDIT, "patchText"),
        "bash": Tool(Kind.SHELL, "command"),
        "skill": Tool(Kind.SKILL, "name"),
        "todowrite": Tool(Kind.TODO_LIST, "todos"),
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
