"""Google's Gemini CLI."""

from turnfold_core.hosts.base import Host, Kind, Requests, Tool

HOST = Host(
    "Gemini CLI",
    tools={
        "read_file": Tool(Kind.READ, "file_path"),
        "read_many_files": Tool(Kind.READ, "include"),
        "glob": Tool(Kind.SEARCH, "pattern"),
        "grep_search": Tool(Kind.SEARCH, "pattern"),
        "list_directory": Tool(Kind.SEARCH, "dir_path"),
        "replace": Tool(Kind.EDIT, "file_path"),
        "write_file": Tool(Kind.EDIT, "file_path"),
        "run_shell_command": Tool(Kind.SHELL, "command"),
        "activate_skill": Tool(Kind.SKILL, "name"),
        "exit_plan_mode": Tool(Kind.PLAN),
        "ask_user": Tool(Kind.QUESTION, "questions"),
    },
    requests=Requests(
        signature={"user-agent": r"\AGeminiCLI"},
        subagent_tool="complete_task",
        turns_have_tools=True,
        folder_label="Workspace Directories",
        folder=r"(?s)\A<session_context>.*?Workspace Directories:\*\*\n  - (?P<folder>[^\n]+)",
    ),
    notices=(r"<session_context>", r"<state_snapshot>"),
    wrappers=(r"\nProcess Group PGID: \S+\s*\Z", r"\nExit Code: (?P<exit>\d+)\s*\Z"),
    appended=(r"\n--- Newly Discovered Project Context ---\n(?s:.*)",),
    confirmations=(r"Successfully (?:modified|overwrote|created and wrote to new) file",),
    rejections=(r"\[Operation Cancelled\]",),
    still_running=(r"Background PIDs: \d|Command moved to background|in background\. PID: ",),
)
