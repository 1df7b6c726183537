"""The real pi, OpenCode and Codex, each in a scratch home and pointed at a loopback provider."""

import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import httpx
import psutil

from tests import proxies
from tests.providers import ToolCall
from tests.providers.clouds import NO_METADATA

TURNFOLD = [sys.executable, "-m", "turnfold"]
PATIENCE = 180
CLAUDE = "claude-opus-5-5"  # binds thinking to the history before it
BUILT_IN = {"anthropic": "anthropic-messages", "openai": "openai-responses"}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def refusals(provider):
    """Of model calls. A probe for llama.cpp may well be refused, and that harms nothing."""
    return [request.refusal for request in provider.model_requests if request.refusal]


class RealAgent:
    def __init__(self, executable, provider, project, home):
        self.executable, self.provider, self.project, self.home = (
            executable,
            provider,
            project,
            home,
        )
        self.user = home.with_name("user")
        self.user.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.user), "TURNFOLD_HOME": str(home)}
        self.env |= NO_METADATA
        self._started = []

    def finish(self, *command):
        return subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def run(self, *command):
        done = self.finish(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def setup(self, *flags):
        return self.run(*TURNFOLD, "setup", self.name, "--yes", *flags)

    def launch(self, *command):
        """A process that stays. Its output's lines arrive in `self.lines`, and then None."""
        self.process = process = subprocess.Popen(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        self.lines = lines = queue.SimpleQueue()

        def read():
            for line in process.stdout:
                lines.put(line)
            lines.put(None)

        threading.Thread(target=read, daemon=True).start()

    def next_line(self):
        line = self.lines.get(timeout=PATIENCE)
        assert line is not None, f"{self.name} ended"
        return line

    def status(self):
        return json.loads(self.run(*TURNFOLD, "status", "--json"))

    def sidecars(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] if "turnfold" in child.cmdline() else []
        return found

    def kill_sidecar(self):
        (sidecar,) = self.sidecars()
        sidecar.kill()

    def close(self):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Pi(RealAgent):
    name = "pi"

    def configure(self, api="openai-completions", model="mock", traits=None, **settings):
        self.folder = self.user / ".pi" / "agent"
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        self.flags = ["--provider", "local", "--model", model]
        self.events = []

        def served(api, **model):
            model = {"contextWindow": 200_000, "maxTokens": 8192} | model
            base_url = self.provider.base_url(api)
            return {"baseUrl": base_url, "api": api, "apiKey": "dummy", "models": [model]}

        prices = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}
        providers = {
            "local": served(api, id=model, reasoning=True, **traits or {}),
            "cheap": served("openai-completions", id="writer", cost=prices),
        }
        write_json(self.folder / "models.json", {"providers": providers})
        write_json(self.folder / "settings.json", settings)

    def use_built_in(self, name, model=None):
        """One of the agent's own providers, with only its address changed. None is its default."""
        self.flags = ["--provider", name, "--model", model] if model else []
        base_url = self.provider.base_url(BUILT_IN[name])
        providers = {name: {"baseUrl": base_url, "apiKey": "dummy"}}
        write_json(self.folder / "models.json", {"providers": providers})

    def start(self, *flags):
        self.launch(self.executable, "--mode", "rpc", *self.flags, *flags)

    def stop(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE)

    def resume(self):
        self.stop()
        self.start("--continue")

    def send(self, kind, **fields):
        print(json.dumps({"type": kind, **fields}), file=self.process.stdin, flush=True)

    def until(self, **fields):
        while True:
            self.events.append(event := json.loads(self.next_line()))
            assert event["type"] != "extension_error" and event.get("success", True), event
            if fields.items() <= event.items():
                return event

    def call(self, kind, **fields):
        self.send(kind, **fields)
        return self.until(type="response", command=kind).get("data")

    def prompt(self, text):
        self.send("prompt", message=text)
        self.until(type="agent_settled")
        return self.call("get_last_assistant_text").get("text")

    def shown(self, method, field):
        return [event.get(field) for event in self.events if event.get("method") == method]

    def entries(self, **fields):
        (file,) = (self.folder / "sessions").rglob("*.jsonl")
        entries = map(json.loads, file.read_text().splitlines())
        return [entry for entry in entries if fields.items() <= entry.items()]

    def switch_plugin_off(self):
        write_json(self.folder / "settings.json", {"extensions": ["-extensions/turnfold.js"]})

    def one_prompt(self, text, *, continues):
        """The arguments that answer a prompt and exit."""
        return [*self.flags, *["--continue"] * continues, "--print", text]

    def reading(self, name):
        return ToolCall("read", {"path": name})

    def recalling(self, form_id, sent):
        return ToolCall("recall", {"id": form_id})


class OpenCode(RealAgent):
    name = "opencode"

    def configure(self, api="openai-completions", model="mock", **settings):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        self.env["npm_config_offline"] = "true"
        sdk = {"openai-completions": "openai-compatible", "anthropic-messages": "anthropic"}[api]
        local = {
            "npm": f"@ai-sdk/{sdk}",
            "options": {"baseURL": f"{self.provider.url}/v1", "apiKey": "dummy"},
            "models": {model: {"reasoning": True, "limit": {"context": 200_000, "output": 8192}}},
        }
        self._choose({"local": local}, f"local/{model}", **settings)
        self.model = model

    def use_built_in(self, name, model=None, **options):
        options |= {"baseURL": f"{self.provider.url}/v1", "apiKey": "dummy"}
        self._choose({name: {"options": options}}, model and f"{name}/{model}")

    def _choose(self, providers, model, **settings):
        config = {"share": "disabled", "snapshot": False, "provider": providers, **settings}
        config["enabled_providers"] = list(providers)  # or the default could be a hosted free model
        config |= {"model": model} if model else {}
        config["$schema"] = "https://opencode.ai/config.json"  # which OpenCode would add
        write_json(self.user / ".config/opencode/opencode.json", config)

    def start(self):
        self._serve()
        self.session = self.post("/session")["id"]

    def _serve(self):
        self.launch(self.executable, "serve", "--hostname", "127.0.0.1", "--port", str(free_port()))
        while "listening on" not in (line := self.next_line()):
            pass
        self.url = line.split()[-1]

    def post(self, path, **body):
        response = httpx.post(self.url + path, json=body, timeout=PATIENCE, trust_env=False)
        return response.raise_for_status().json()

    def stop(self):
        self.post("/instance/dispose")
        self.provider.wait_for(lambda: not self.sidecars(), PATIENCE)
        self.close()

    def resume(self):
        self.stop()
        self._serve()

    def prompt(self, text):
        reply = self.post(
            f"/session/{self.session}/message", parts=[{"type": "text", "text": text}]
        )
        assert "error" not in reply["info"], reply["info"]
        return "".join(part["text"] for part in reply["parts"] if part["type"] == "text")

    def switch_plugin_off(self):
        self.env["OPENCODE_PURE"] = "1"

    def one_prompt(self, text, *, continues):
        return ["run", *["--continue"] * continues, text]

    def reading(self, name):
        return ToolCall("read", {"filePath": str(self.project / name)})

    def recalling(self, form_id, sent):
        return ToolCall("recall", {"id": form_id, "query": "", "offset": 0})


class OpenCode2(OpenCode):
    """It reads version 1's settings."""

    program = "opencode2"

    def _choose(self, providers, model, **settings):
        self.env |= {"OPENCODE_DISABLE_FREE_MODELS": "1", "OPENCODE_PASSWORD": "dummy"}
        # These look for models on their usual ports, or on the internet.
        seekers = ("lmstudio", "ollama", "vllm", "opencode")
        off = [f"-opencode.provider.{name}" for name in seekers]
        super()._choose(providers, model, plugins=off, **settings)
        # The usual port may be that of the user's own background service.
        write_json(self.user / ".config/opencode/service.json", {"port": free_port()})

    def start(self):
        self._serve()
        self.session = self.post("/api/session", location={"directory": str(self.project)})["id"]

    def request(self, method, path, body=None):
        response = httpx.request(
            method,
            self.url + path,
            json=body,
            auth=("opencode", "dummy"),
            timeout=PATIENCE,
            trust_env=False,
        )
        assert response.is_success, response.text
        return response.json()["data"] if response.content else None

    def post(self, path, **body):
        return self.request("POST", path, body)

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def close(self):
        super().close()
        if any(self.user.glob(".local/state/opencode/service*")):
            self.run(self.executable, "service", "stop")

    def switch_plugin_off(self):
        self.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"plugins": ["-turnfold"]})

    def last_reply(self):
        self.post(f"/api/experimental/session/{self.session}/wait")
        messages = self.request("GET", f"/api/session/{self.session}/context")
        return [message for message in messages if message["type"] == "assistant"][-1]

    def prompt(self, text):
        self.post(f"/api/session/{self.session}/prompt", text=text)
        reply = self.last_reply()
        assert "error" not in reply, reply
        return "".join(part["text"] for part in reply["content"] if part["type"] == "text")

    def reading(self, name):
        return ToolCall("read", {"path": name})

    def recalling(self, form_id, sent):
        return ToolCall("recall", {"id": form_id})


CODEX_CUSTOM_PROVIDER = """\
model = "{model}"
model_provider = "local"
[model_providers.local]
name = "local"
base_url = "{url}"
env_key = "LOCAL_KEY"
wire_api = "responses"
"""
CODEX_CONFIG = """\
check_for_update_on_startup = false
{choice}
[analytics]
enabled = false
[features]
plugins = false
apps = false
"""


class Codex(RealAgent):
    """Its sidecar is the proxy, which it starts itself."""

    name = "codex"

    def configure(self, api="openai-responses", model="mock"):
        self.env["LOCAL_KEY"] = "dummy"
        (self.user / ".codex").mkdir()
        self._choose(CODEX_CUSTOM_PROVIDER.format(model=model, url=self.provider.base_url(api)))
        self._continuing = []

    def use_built_in(self, name, model=None):
        self.env["CODEX_API_KEY"] = "dummy"
        address = f'openai_base_url = "{self.provider.base_url(BUILT_IN[name])}"'
        self._choose(f'{address}\nmodel = "{model}"' if model else address)

    def _choose(self, choice):
        (self.user / ".codex/config.toml").write_text(CODEX_CONFIG.format(choice=choice))

    def start(self):
        """Each prompt starts it."""

    def kill_sidecar(self):
        proxies.kill(self.home)

    stop = resume = close = kill_sidecar

    def prompt(self, text):
        flags = ["--skip-git-repo-check", "--sandbox", "read-only"]
        answer = self.run(self.executable, "exec", *flags, *self._continuing, text)
        self._continuing = ["resume", "--last"]
        return answer.strip()

    def reading(self, name):
        return ToolCall("exec_command", {"cmd": f"cat {name}"})

    def recalling(self, form_id, sent):
        return ToolCall("recall", {"id": form_id}, "mcp__turnfold")
