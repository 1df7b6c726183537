"""Claude Code."""

from turnfold_core.hosts.base import Host, Kind, Requests, Tool

HOST = Host(
    "Claude Code",
    tools={
        "Read": Tool(Kind.READ, "file_path"),
        "Grep": Tool(Kind.SEARCH, "pattern"),
        "Glob": Tool(Kind.SEARCH, "pattern"),
        "LS": Tool(Kind.SEARCH, "path"),
        "Edit": Tool(Kind.EDIT, "file_path"),
        "MultiEdit": Tool(Kind.EDIT, "file_path"),
        "NotebookEdit": Tool(Kind.EDIT, "notebook_path"),
        "Write": Tool(Kind.EDIT, "file_path"),
        "Bash": Tool(Kind.SHELL, "command"),
        "PowerShell": Tool(Kind.SHELL, "command"),
        "Skill": Tool(Kind.SKILL, "skill"),
        "ExitPlanMode": Tool(Kind.PLAN),
        "AskUserQuestion": Tool(Kind.QUESTION, "questions"),
    },
    requests=Requests(
        signature={"x-claude-code-session-id": "."},
        session_header="x-claude-code-session-id",
        subagent_header="x-claude-code-agent-id",
        side_headers={"x-claude-code-request-class": r"\A(?:auxiliary|compaction)\Z"},
        side_prompts=("[SUGGESTION MODE", "CRITICAL: Respond with TEXT ONLY"),
        turns_have_tools=True,
        folder_label=" directory: ",
        folder=r"(?m)^(?: - Primary w|W)orking directory: (?P<folder>.+)",
    ),
    reminders=(r"<(?:system[-_]reminder|local-command-\w+|task-notification)\b",),
    notices=(
        r"\[SYSTEM NOTIFICATION|\[Request interrupted by user",
        r"<(?:teammate|agent)-message\b|Another Claude session sent a message",
        r"Base directory for this skill:|Stop hook feedback",
        r"This session is being continued from a previous conversation",
    ),
    wrappers=(r"\AExit code (?P<exit>\d+)(?:\n|\Z)", r"\A<persisted-output>\n.*\n"),
    appended=(r"\n<system-reminder>(?s:.*)</system-reminder>\s*\Z",),
    confirmations=(r"The file .+ has been updated", r"File created successfully at"),
    unchanged=(r"File unchanged since last read", r"Wasted call . file unchanged since"),
    rejections=(r"The user doesn't want to (?:proceed|take this action)",),
    still_running=(r"Command (?:running in|was manually|.*moved to the) ?background",),
)
