"""One proxy for several projects, sessions and subagents; recall over MCP; pausing."""

import asyncio
import json
import os
import re
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters

from tests.providers import Agent, Reply, ToolCall

ANTHROPIC, GEMINI = "anthropic-messages", "google-generative-ai"
LOG = "".join(f"check {n} of the build passed\n" for n in range(400))
FOLD = "turnfold left out"
FOLD_ID = re.compile(r"(?:recall|id) ([0-9a-f]{10})")
RECALL = {"name": "mcp__turnfold__recall", "input_schema": {"type": "object"}}


class Chat:
    """A made-up agent that names its folder and its session as a real one does."""

    def __init__(self, relay, provider, api, folder, headers):
        self.relay, self.provider, self.folder, self.headers = relay, provider, folder, headers
        self.agent, self.extra_tools = Agent(api), []

    async def ask(self, reply):
        self.provider.script(reply)
        body, path = self.agent.body(), "/v1/messages"
        body["tools"] = [*body["tools"], *self.extra_tools]
        if self.agent.api == GEMINI:
            path = f"/v1beta/models/{self.agent.model}:generateContent"
        response = await self.relay.post(path, json=body, headers=self.headers)
        self.agent.accept(response)
        return self.provider.model_requests[-1].raw.decode()

    async def turn(self, prompt="Build it."):
        """Returns the last request that the provider got."""
        self.agent.prompt(prompt)
        await self.ask(Reply("", calls=[ToolCall("bash", {"command": "make"})]))
        self.agent.result(f"{LOG}marigold{self.folder.name}seed\n{LOG}")
        return await self.ask(Reply("Built."))


@pytest.fixture
def folder(tmp_path, home):
    home.mkdir()
    (home / "settings.json").write_text('{"compress": {"strategy": "turns", "keepTurns": 0}}')

    def made(name):
        (tmp_path / name / ".git").mkdir(parents=True)
        return tmp_path / name

    return made


@pytest.fixture
def claude(relay, provider):
    def chat(folder, session, subagent=None):
        headers = {"anthropic-version": "2023-06-01", "x-claude-code-session-id": session}
        headers |= {"x-claude-code-agent-id": subagent} if subagent else {}
        made = Chat(relay, provider, ANTHROPIC, folder, headers)
        made.agent.system = f"You are {subagent}.\n - Primary working directory: {folder}\n"
        return made

    return chat


@pytest.fixture
def turnfold(cli, relay):
    """A command. It has an event loop of its own."""

    async def command(folder, *arguments, **options):
        if arguments[0] == "status":
            await relay.application.close()  # so that the last figures are written
        return await asyncio.to_thread(cli, *arguments, "--project", str(folder), **options)

    return command


async def sessions(turnfold, folder):
    listed = json.loads(await turnfold(folder, "status", "--json"))["sessions"]
    return {session["sessionId"]: session for session in listed}


async def test_projects_keep_their_own_settings_figures_and_originals(claude, folder, turnfold):
    north, south, west = map(folder, ("north", "south", "west"))
    (west / ".turnfold").mkdir()
    (west / ".turnfold/settings.json").write_text('{"compress": {"enabled": false}}')
    chats = [claude(one, one.name) for one in (north, south, west)]
    for _ in range(2):
        sent = [await chat.turn() for chat in chats]
    assert [FOLD in one for one in sent] == [True, True, False]
    assert list(await sessions(turnfold, south)) == ["south"]

    own, others = (FOLD_ID.search(one)[1] for one in sent[:2])
    command = {"command": sys.executable, "args": ["-m", "turnfold", "mcp"]}
    async with Client(StdioServerParameters(**command, cwd=north, env=dict(os.environ))) as mcp:

        async def recall(**arguments):
            result = await mcp.call_tool("recall", arguments)
            return result.is_error, result.content[0].text

        offset = re.search(r"again with offset (\d+)", (await recall(id=own))[1])[1]
        assert "marigoldnorthseed" in (await recall(id=own, offset=int(offset)))[1]
        assert own in (await recall(query="marigoldnorthseed"))[1]
        assert "Nothing" in (await recall(query="marigoldsouthseed"))[1]
        assert [(await recall(**wrong))[0] for wrong in ({"id": others}, {})] == [True, True]
    assert "Deleted 1 session" in await turnfold(south, "forget", "south")


async def test_a_subagent_stays_with_its_parent_wherever_it_works(claude, folder, turnfold):
    await claude(north := folder("north"), "parent").turn()
    await claude(folder("worktree"), "parent", "child").turn()
    listed = await sessions(turnfold, north)
    parents = {name: session.get("parentSessionId") for name, session in listed.items()}
    assert parents == {"parent": None, "child": "parent"}


async def test_a_suggestion_gets_the_view_and_does_not_move_it(claude, folder, turnfold):
    chat = claude(north := folder("north"), "parent")
    for _ in range(2):
        await chat.turn()
    chat.agent.prompt("[SUGGESTION MODE: what would the user type next?]")
    assert (await chat.ask(Reply("Ship it."))).count(FOLD) == 1
    assert (await sessions(turnfold, north))["parent"]["requests"] == 4


async def test_gemini_chats_are_separate_sessions(relay, provider, folder, turnfold):
    north = folder("north")
    context = f"<session_context>\n- **Workspace Directories:**\n  - {north}\n</session_context>"
    chats = [Chat(relay, provider, GEMINI, north, {"user-agent": "GeminiCLI/1"}) for _ in "ab"]
    for turn in range(2):
        for n, chat in enumerate(chats):
            await chat.turn(f"{context}\nTask {n}" if turn == 0 else "Go on.")
    assert [one["requests"] for one in (await sessions(turnfold, north)).values()] == [4, 4]


@pytest.mark.parametrize("has_recall", [True, False])
async def test_a_form_mentions_recall_only_if_the_model_has_it(claude, folder, has_recall):
    chat = claude(folder("north"), "parent")
    chat.extra_tools = [RECALL] * has_recall
    await chat.turn()
    history = json.dumps(json.loads(await chat.turn())["messages"])
    assert FOLD in history
    assert ("recall" in history) is has_recall


async def test_pause_and_resume(claude, folder, turnfold):
    north = folder("north")
    chats = [claude(north, "parent"), claude(north, "parent", "child"), claude(north, "other")]
    chats.append(claude(folder("south"), "elsewhere"))

    async def folding():
        return [FOLD in await chat.turn(f"Task {n}") for n, chat in enumerate(chats)]

    await folding()
    assert await folding() == [True, True, True, True]
    await turnfold(north, "pause", "par")
    assert await folding() == [False, False, True, True]
    await turnfold(north, "pause")
    assert await folding() == [False, False, False, True]
    assert "whole project" in await turnfold(north, "resume", "other", status=1)
    await turnfold(north, "resume")
    assert await folding() == [True, True, True, True]


async def test_the_status_line_is_one_sessions(claude, folder, cli, turnfold):
    chat = claude(north := folder("north"), "parent")
    for _ in range(2):
        await chat.turn()
    await claude(north, "newer").turn("Another task")
    await sessions(turnfold, north)
    given = json.dumps({"session_id": "parent", "cwd": str(north)})
    assert "1 span" in await asyncio.to_thread(cli, "statusline", typed=given)
    assert "expected JSON" in cli("statusline", typed="[]", status=1)


async def test_idle_projects_give_back_their_files_and_keep_their_folds(claude, folder):
    first = claude(folder("first"), "first")
    await first.turn()
    fold_id = FOLD_ID.search(await first.turn())[1]
    open_files = psutil.Process().num_fds()
    for n in range(123):
        chat = claude(folder(f"p{n}"), f"s{n}")
        chat.agent.prompt("Hello")
        await chat.ask(Reply())
    assert psutil.Process().num_fds() - open_files < 128
    assert fold_id in await first.turn()
