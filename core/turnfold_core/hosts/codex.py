"""OpenAI's Codex CLI."""

from turnfold_core.hosts.base import Host, Kind, Requests, Tool

HOST = Host(
    "Codex",
    tools={
        "exec": Tool(Kind.SCRIPT, "input"),
        "wait": Tool(Kind.SHELL),
        "exec_command": Tool(Kind.SHELL, "cmd"),
        "write_stdin": Tool(Kind.SHELL),
        "shell": Tool(Kind.SHELL, "command"),
        "shell_command": Tool(Kind.SHELL, "command"),
        "local_shell_call": Tool(Kind.SHELL, "command"),
        "apply_patch": Tool(Kind.EDIT, "input"),
        "view_image": Tool(Kind.READ, "path"),
        "request_user_input": Tool(Kind.QUESTION, "questions"),
    },
    requests=Requests(
        signature={"x-codex-turn-metadata": "", "originator": "(?i)codex"},
        session_header="session-id",
        subagent_header="thread-id",
        tools_item="additional_tools",
        side_headers={
            "x-codex-turn-metadata": r'"request_kind": ?"(?!turn")|"thread_source": ?"thread_title"'
        },
        folder_label="<cwd>",
        folder=r"(?s)\A<environment_context>.*?<cwd>(?P<folder>.+?)</cwd>",
        runs_commands_unasked=True,
    ),
    windows={r"gpt-6\.(?:1-|2-sol)": 500_000, "gpt-daybreak-red": 372_000, "gpt-[5-9d]": 272_000},
    reminders=(
        r"<(?:environment_\w+|user_instructions|turn_aborted|subagent_notification|skill)\b",
        r"# AGENTS\.md instructions",
    ),
    notices=(r"<(?:recommended_plugins|user_action)>", r"Another language model started"),
    wrappers=(
        r"\A(?:Command: (?s:.*?)\n)?(?:Chunk ID: .*\n)?Wall time: .*\n"
        r"(?:Process (?:exited with code (?P<exit>-?\d+)|running with .*)\n)?"
        r"(?:Original token count: .*\n)?Output:\n?",
        r"\AExit code: (?P<exit>-?\d+)\nWall time: .*\n(?:Total output lines: .*\n)?Output:\n?",
        r"\AScript (?:completed|(?P<exit>failed|terminated)|running with .*)\n"
        r"Wall time .*\nOutput:\n*",
    ),
    incidental_lines=("Chunk ID: |Wall time|Original token count|Total output lines|Output:",),
    confirmations=(
        r'(?:\{"output":")?Success\. Updated the following files',
        r"\{\}\s*\Z",  # what a script's `apply_patch` returns; one that fails throws
    ),
    still_running=(r"(?:Process|Script) running with \w+ ID", r'"session_id": ?\d'),
)
