"""The real Claude Code, Codex and Gemini CLI, on their built-in providers and default models."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict, deque
from pathlib import Path

from tests.live.agents import PATIENCE, TURNFOLD, write_json
from tests.providers import Reply, ToolCall
from tests.providers.clouds import NO_METADATA

SUBTASK = "Count the ledgers for your parent."


class ProxiedAgent:
    """`prompt` starts it afresh each time, and continues the project's last conversation."""

    def __init__(self, executable, provider, home):
        self.executable, self.provider = executable, provider
        self.user = home.with_name("user")
        self.user.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.user), "TURNFOLD_HOME": str(home)}
        self.env |= NO_METADATA
        self.launcher = []
        self._begun = set()
        self.configure()

    def attempt(self, folder, *command, **env):
        return subprocess.run(
            command,
            cwd=folder,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def run(self, folder, *command):
        done = self.attempt(folder, *command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def turnfold(self, folder, *arguments):
        return self.run(folder, *TURNFOLD, *arguments)

    def command(self, folder, text):
        arguments = self.arguments(text, is_continued=folder in self._begun)
        return [*self.launcher, self.executable, *arguments]

    def prompt(self, folder, text):
        answer = self.run(folder, *self.command(folder, text))
        self._begun.add(folder)
        return answer

    def sessions(self, folder):
        return json.loads(self.turnfold(folder, "status", "--json"))["sessions"]

    def subagents_answer(self):
        return Reply("Three.")


class Claude(ProxiedAgent):
    name = "claude"

    def configure(self):
        self.env["ANTHROPIC_API_KEY"] = "dummy"
        self.env |= dict.fromkeys(
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1"
        )
        own_hook = {"hooks": [{"type": "command", "command": f"touch {self.user}/own-hook-ran"}]}
        settings = {
            "env": {"ANTHROPIC_BASE_URL": self.provider.url},
            "hooks": {"SessionStart": [own_hook]},
        }
        write_json(self.user / ".claude/settings.json", settings)
        self.settings_file = self.user / ".claude/settings.json"

    def arguments(self, text, is_continued):
        return [*["--continue"] * is_continued, "-p", text]

    def is_subagent(self, request):
        return "x-claude-code-agent-id" in request.headers

    def reading(self, path):
        return ToolCall("Read", {"file_path": str(path)})

    def delegating(self):
        task = {"description": "Count", "prompt": SUBTASK, "run_in_background": False}
        return [ToolCall("Agent", task)]

    def recalling(self, **arguments):
        return ToolCall("mcp__turnfold__recall", arguments)


class Codex(ProxiedAgent):
    name = "codex"

    def configure(self):
        self.env["CODEX_API_KEY"] = "dummy"
        self.settings_file = self.user / ".codex/config.toml"
        self.settings_file.parent.mkdir()
        self.settings_file.write_text(
            f'openai_base_url = "{self.provider.url}/v1"  # the gateway\n'
            "check_for_update_on_startup = false\n"
            "[analytics]\nenabled = false\n"
            "[features]\nplugins = false\napps = false\n"
        )

    def arguments(self, text, is_continued):
        return ["exec", "--skip-git-repo-check", *["resume", "--last"] * is_continued, text]

    def is_subagent(self, request):
        return request.headers["thread-id"] != request.headers["session-id"]

    def reading(self, path):
        return self._script("exec_command", cmd=f"cat '{path}'")

    def delegating(self):
        task = {"task_name": "count", "message": SUBTASK, "fork_turns": "none"}
        return [
            ToolCall("spawn_agent", task, "collaboration"),
            ToolCall("wait_agent", {"timeout_ms": 10_000}, "collaboration"),
        ]

    def recalling(self, **arguments):
        return self._script("mcp__turnfold__recall", **arguments)

    def _script(self, tool, **arguments):
        return ToolCall("exec", f"text(await tools.{tool}({json.dumps(arguments)}))")


class Gemini(ProxiedAgent):
    name = "gemini"

    def configure(self):
        self.env |= {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        write_json(self.user / ".gemini/settings.json", settings)
        self.settings_file = self.user / ".gemini/settings.json"
        (self.user / ".gemini/.env").write_text(f"GOOGLE_GEMINI_BASE_URL={self.provider.url}\n")
        server = [str(Path(sys.executable).with_name("turnfold")), "mcp"]
        adding = ["mcp", "add", "--scope", "user", "--trust", "turnfold", *server]
        self.run(self.user, self.executable, *adding)

    def arguments(self, text, is_continued):
        return [*["--resume", "latest"] * is_continued, "-p", text]

    def is_subagent(self, request):
        return "complete_task" in json.dumps(request.body["tools"])

    def reading(self, path):
        return ToolCall("read_file", {"file_path": str(path)})

    def delegating(self):
        return [ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK})]

    def subagents_answer(self):
        return Reply("", calls=[ToolCall("complete_task", {"result": {"response": "Three."}})])

    def recalling(self, **arguments):
        return ToolCall("mcp_turnfold_recall", arguments)


class Model:
    """Follows a script in each project, and keeps the last request that it had from each."""

    def __init__(self, agent):
        self._agent = agent
        self._scripts = defaultdict(deque)
        self._last = {}
        agent.provider.api_key = "dummy"
        agent.provider.respond = self._respond

    def turn(self, folder, *steps):
        """A step is a tool call, or a function that runs while the agent awaits its reply."""
        self._scripts[folder.name] = deque(steps)
        assert self._agent.prompt(folder, f"Go on with project {folder.name}.") == "Done."
        assert not self._scripts[folder.name]
        return self._last[folder.name]

    def _respond(self, request):
        sent = request.raw.decode()
        if not request.body.get("tools") and "additional_tools" not in sent:
            return Reply('{"complexity_reasoning": "Routine.", "complexity_score": 80}')
        if self._agent.is_subagent(request):
            return self._agent.subagents_answer()
        project = re.search(r"Go on with project (\w+)", sent)[1]
        self._last[project] = sent
        if not self._scripts[project]:
            return Reply("Done.")
        if callable(step := self._scripts[project].popleft()):
            step()
            return Reply("This is lost with the proxy.")
        return Reply("", reasoning="I should act.", calls=[step])
