"""Follows each installed plugin from its agent to its sidecar, and says where that breaks."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from turnfold import plugins
from turnfold.agents.documents import read_text
from turnfold.agents.opencode import OpenCode, major_version
from turnfold.agents.pi import Pi
from turnfold.cli.doctor.finding import Finding, Topic
from turnfold.setup.plugins import HOSTS
from turnfold_client import Sidecar, SidecarError

_PATIENCE_SECONDS = 60
_SAMPLE = {"model": "sample", "messages": [{"role": "user", "content": "Hello."}]}
_STAY_OFFLINE = {
    "PI_OFFLINE": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}


class Question(NamedTuple):
    """Makes an agent load its plugins, and call no model."""

    arguments: list[str]
    sign: str
    """Is in the answer if ours has loaded."""
    typed: str = ""


_PI = Question(
    ["--mode", "rpc", "--no-session"], '"compression-model"', json.dumps({"type": "get_commands"})
)
_OPENCODE_1 = Question(["debug", "agent", "build"], '"recall":')
_OPENCODE_2 = Question(
    ["--standalone", "api", "post", "/api/rpc/turnfold/ping", "--data", '{"input": null}'], '"pong"'
)
_QUESTIONS: dict[str, Callable[[str], Question]] = {
    Pi.name: lambda _: _PI,
    OpenCode.name: lambda program: _OPENCODE_2 if major_version(program) > 1 else _OPENCODE_1,
}


def examine() -> Iterator[Finding]:
    for host in HOSTS.values():
        topic, again = Topic(host.title), f"run `turnfold setup {host.name}`"
        try:
            if finding := _examine(host, topic, again):
                yield finding
        except OSError as error:
            yield topic.problem(str(error), f"put that right, and {again}")


def _examine(host: Pi | OpenCode, topic: Topic, again: str) -> Finding | None:
    paths = host.plugin_files()
    path = paths[host.name]
    if not (text := read_text(path) or "").startswith(plugins.MARK):
        return None
    command = plugins.command_in(text)
    if not command or any(read_text(paths[one]) != plugins.source(one, command) for one in paths):
        return topic.problem(f"{path} is not this turnfold's plugin, and may not load", again)
    if fault := _sidecar_fault(command):
        return topic.problem(f"its plugin starts turnfold with {command[0]}, and {fault}", again)
    if not (program := shutil.which(host.name)):
        return topic.note(f"{path} is ready, but `{host.name}` is not on PATH to try it with")
    if fault := _loading_fault(program, _QUESTIONS[host.name](program)):
        fix = f"see that {host.title} is up to date, and that its settings allow the plugin"
        return topic.problem(f"{program} {fault}", fix)
    return topic.ok(f"{program} loads the plugin, and its sidecar answers")


def _sidecar_fault(command: list[str]) -> str | None:
    request = {"sessionId": "doctor", "api": "openai-completions", "body": _SAMPLE}
    try:
        with Sidecar([*command, "serve"], options={"ephemeral": True}) as sidecar:
            sidecar.call("transformRequest", request)
    except SidecarError as error:
        return str(error)
    return None


def _loading_fault(program: str, question: Question) -> str | None:
    # In an empty folder, since an agent runs the plugins of whatever project it is started in.
    with tempfile.TemporaryDirectory() as folder:
        try:
            answer = subprocess.run(
                [program, *question.arguments],
                input=f"{question.typed}\n",
                cwd=folder,
                env=os.environ | _STAY_OFFLINE | {"PWD": folder},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"did not start within {_PATIENCE_SECONDS} s"
    if question.sign in answer.stdout:
        return None
    complaint = answer.stderr.strip().partition("\n")[0]
    return f"does not load the plugin ({complaint})" if complaint else "does not load the plugin"
