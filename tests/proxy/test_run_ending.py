"""What `turnfold run` says when its agent ends, and that the agent cannot tell it is watched."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests import proxies
from turnfold.service.control import Service

RUN = [sys.executable, "-m", "turnfold", "run"]
UNSEEN = "turnfold saw no model request"
ASKING = """
import json, os, urllib.request
body = {"model": "mock", "messages": [{"role": "user", "content": "Hello"}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
headers = {"content-type": "application/json"}
request = urllib.request.Request(url, json.dumps(body).encode(), headers)
def ask():
    urllib.request.urlopen(request).read()
"""
# It reports each signal, and ends on SIGUSR1, which it takes only after any that came before.
LISTENING = """
import os, signal
heard = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGUSR1:
    print("got", signal.Signals(number).name, flush=True)
"""


class Terminal:
    """A command that has a terminal to itself."""

    def __init__(self, *command):
        self._screen, own_end = pty.openpty()
        logging_in = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen([sys.executable, "-c", logging_in, *command], stdin=own_end)
        os.close(own_end)
        self.shown = ""

    def press(self, keys):
        os.write(self._screen, keys.encode())

    def read(self, until=None):
        with suppress(OSError):  # once nothing has the terminal open
            while not (until and until in self.shown):
                assert select.select([self._screen], [], [], 60)[0], self.shown
                if not (chunk := os.read(self._screen, 4096)):
                    break
                self.shown += chunk.decode()
        return self.shown

    def agent(self):
        return psutil.Process(int(self.read(until="\n").split()[1]))


@pytest.fixture
def at_terminal(user, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    opened = []

    def start(program, before=()):
        opened.append(Terminal(*before, *RUN, "--", sys.executable, "-c", program))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()


def test_a_terminal_gets_one_closing_line_before_the_shell_goes_on(at_terminal):
    shell = ["/bin/sh", "-c", '"$@"; echo "ended with $?"', "sh"]
    lines = at_terminal(ASKING + "ask(); exit(7)", shell).read().splitlines()
    assert len(lines) == 2 and lines[0].startswith("turnfold: nothing was folded")
    assert lines[1] == "ended with 7"


@pytest.mark.parametrize("is_at_terminal", [True, False])
def test_a_run_that_saw_no_request_says_so_and_names_the_fix(at_terminal, is_at_terminal):
    if is_at_terminal:
        said = at_terminal("pass").read()
    else:
        done = subprocess.run([*RUN, sys.executable, "-c", "pass"], capture_output=True, text=True)
        said = done.stderr
        assert (done.returncode, done.stdout) == (0, "")
    assert UNSEEN in said and "turnfold proxy --upstream" in said


def test_an_agent_that_was_not_connected_ends_with_the_reason(user, project):
    (project / ".env").write_text("OPENAI_BASE_URL=https://llm.example")
    done = subprocess.run([*RUN, "/bin/sh", "-c", "echo bye >&2"], capture_output=True, text=True)
    last_words = done.stderr.partition("bye")[2]
    assert UNSEEN in last_words and "export it" in last_words


def test_each_signal_reaches_the_agent_once(at_terminal):
    terminal = at_terminal(LISTENING)
    terminal.agent()
    terminal.press("\x03")
    terminal.read(until="got SIGINT")
    terminal.process.terminate()
    terminal.read(until="got SIGTERM")
    terminal.process.send_signal(signal.SIGUSR1)
    assert terminal.read().count("got") == 2 and terminal.process.wait(60) == 0


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_a_signal_that_ends_one_ends_both(at_terminal, provider, ending):
    terminal = at_terminal("import signal; signal.signal(1, signal.SIG_DFL)\n" + LISTENING)
    agent = terminal.agent()
    terminal.process.send_signal(ending)
    assert terminal.process.wait(60) == -ending
    with suppress(psutil.NoSuchProcess):
        provider.wait_for(lambda: agent.status() == psutil.STATUS_ZOMBIE, 60)


def test_a_shell_sees_the_agent_stop_and_can_resume_it(at_terminal):
    terminal = at_terminal(LISTENING)
    terminal.agent().suspend()
    assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
    terminal.process.send_signal(signal.SIGCONT)
    terminal.process.send_signal(signal.SIGUSR1)
    assert terminal.process.wait(60) == 0


def test_any_program_outlives_its_keeper_and_its_proxy(at_terminal, home, provider):
    terminal = at_terminal(ASKING + "ask(); input('waiting'); ask()")
    terminal.read(until="waiting")
    assert proxies.kill(home) == 2
    terminal.press("\n")
    terminal.read()
    assert terminal.process.wait(60) == 0 and len(provider.model_requests) == 2


def test_keep_warm_is_laid_over_the_settings_of_that_run_alone(user, home):
    reading = f"from {Service.__module__} import Service; print(Service.all()[0].plan().settings)"
    shown = subprocess.check_output([*RUN, "--keep-warm", sys.executable, "-c", reading], text=True)
    assert shown.strip() == "{'cache': {'keepWarm': True}}"
    assert not (home / "settings.json").exists()
