"""The Lua module in a headless Neovim, with the agent in another process."""

import json
import re
import subprocess
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.live.editing import (
    PATIENCE_SECONDS,
    TURNS,
    Conversation,
    agent_in,
    bar_text,
    environment,
    eventually,
    local_provider,
    play,
    sidecars_under,
    write_json,
)
from tests.providers import Reply

pytestmark = pytest.mark.editors

PLUGIN = Path(__file__).parents[2] / "clients" / "neovim"
INIT = """
vim.opt.runtimepath:append(%s)
vim.o.statusline = "%%{v:lua.require'turnfold'.statusline()}"
_G.messages = {}
vim.notify = function(text) table.insert(_G.messages, text) end
require("turnfold").setup(%s)
"""


class Neovim:
    def __init__(self, program, scratch, folder, env, options):
        self._folder = TemporaryDirectory(dir="/tmp")  # a socket's path may have about 100 bytes
        self._program, self._env, self._socket = program, env, Path(self._folder.name, "nvim")
        (init := scratch / "init.lua").write_text(INIT % (json.dumps(str(PLUGIN)), options))
        command = [program, "--clean", "--headless", "--listen", self._socket, "-u", init]
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL)

    def lua(self, expression):
        call = f"json_encode(luaeval({json.dumps(expression)}))"
        command = [self._program, "--headless", "--server", self._socket, "--remote-expr", call]
        return json.loads(subprocess.check_output(command, env=self._env, timeout=PATIENCE_SECONDS))

    def run(self, command):
        self.lua(f"vim.cmd({json.dumps(command)})")

    async def shows(self, text):
        line = "vim.api.nvim_eval_statusline(vim.o.statusline, {maxwidth = 200}).str"
        await eventually(lambda: self._socket.exists() and self.lua(line) == text)

    async def says(self, words):
        await eventually(lambda: any(words in message for message in self.lua("messages")))


@pytest.fixture
def neovim(program, tmp_path, home, project):
    started = []

    def start(options=""):
        env = environment(tmp_path, home)
        started.append(Neovim(program("nvim"), tmp_path, project, env, options))
        return started[-1]

    yield start
    for editor in started:
        editor.process.terminate()
        editor.process.wait(PATIENCE_SECONDS)


async def test_the_chosen_model_reaches_a_running_agent(neovim, spawn, home):
    write_json(home / "settings.json", {"compress": {"strategy": "turns"}})
    editor, conversation = neovim(), Conversation(await spawn())
    await editor.shows("compress: no session yet")

    editor.run("TurnfoldModel nowhere/model")
    await editor.says("no provider is named 'nowhere'")

    editor.run("lua vim.ui.select = function(items, _, pick) _G.offered = items pick(items[2]) end")
    editor.run("TurnfoldModel")
    await editor.says("the compression model is builtin (global settings)")
    assert editor.lua("offered")[:2] == ["off", "builtin"]
    await editor.shows(await conversation.fold())

    editor.run("TurnfoldModel off")
    await editor.says("the compression model is off")
    await editor.shows(text := bar_text(await conversation.sidecar.call("status")))
    assert re.fullmatch(r"compress: off · \$[\d.]+ (saved|lost)", text)
    assert not (await conversation.turn())["changed"]


async def test_work_a_warning_and_the_zip_footer_are_marked(neovim, spawn, provider, home, project):
    settings = {
        "compress": {"model": "local/mock", "strategy": "turns", "keepTurns": 0},
        "reasoningZip": {"enabled": True, "footerStatus": "100%{zip}"},
        "providers": local_provider(provider, "mock"),
    }
    write_json(home / "settings.json", settings)
    editor, conversation = neovim(), Conversation(await spawn())
    provider.script(Reply("A note.", hold=(answered := threading.Event())))
    await conversation.turn()
    await editor.shows("compress: nothing folded yet · 100%{zip}")
    await conversation.turn(wait=False)
    await editor.shows("compress: nothing folded yet … · 100%{zip}")

    answered.set()
    text = await conversation.fold(1)
    write_json(project / ".turnfold" / "settings.json", {"compress": {"keepTurns": "two"}})
    await editor.says("compress.keepTurns is not valid")
    await editor.shows(f"{text} · 100%{{zip}}".replace(" · ", " (!) · ", 1))


async def test_the_sidecar_is_restarted_follows_cd_and_ends_with_neovim(
    neovim, spawn, home, tmp_path
):
    write_json(home / "settings.json", TURNS)
    editor = neovim()
    text = await Conversation(await spawn()).fold()
    await editor.shows(text)

    editor.run("lua _G.seen = {}")
    editor.run("autocmd User TurnfoldStatus lua table.insert(seen, require'turnfold'.statusline())")
    sidecars_under(editor.process.pid)[0].kill()
    await eventually(lambda: editor.lua("seen") == ["compress: stopped", text])

    (elsewhere := tmp_path / "elsewhere").mkdir()
    editor.run(f"cd {elsewhere}")
    await editor.shows("compress: no session yet")
    await eventually(lambda: len(sidecars_under(editor.process.pid)) == 1)

    [last] = sidecars_under(editor.process.pid)
    editor.process.terminate()
    await eventually(lambda: not last.is_running() or last.status() == psutil.STATUS_ZOMBIE)


async def test_a_recorded_session_below_the_folder_is_paused_and_switched_off(
    neovim, spawn, home, project
):
    write_json(home / "settings.json", TURNS)
    write_json(project / "api" / ".turnfold" / "settings.json", TURNS)
    editor, agent = neovim(), await agent_in(spawn, project / "api")
    status = await play(agent.sidecar, "recorded")
    await editor.shows(f"{bar_text(status)} · in api")
    for command, state in (("Pause", "compress: paused"), ("Resume", status["text"])):
        editor.run(f"Turnfold{command}")
        await editor.shows(f"{state} · {status['detail']} · in api")
    editor.run("TurnfoldModel off")
    await editor.shows(f"compress: off · {status['detail']} · in api")
    assert not (await agent.sidecar.call("status"))["compress"]["active"]


async def test_a_missing_program_earns_one_message(neovim, tmp_path):
    editor = neovim('{ cmd = { "no-such-turnfold", "serve" } }')
    await editor.shows("compress: stopped")
    editor.run(f"cd {tmp_path}")
    [message] = editor.lua("messages")
    assert "no-such-turnfold was not found" in message and "“uv tool install .”" in message
